"""Groups to profiles that people can read."""
