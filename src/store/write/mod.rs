//! Writes a campaign.
