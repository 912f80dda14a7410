//! Members as the unit to protect.
