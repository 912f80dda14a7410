//! engine/native/view
