"""Usage profiles and recommendations from a site's live access log."""
