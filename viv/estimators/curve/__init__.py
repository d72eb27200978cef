"""The dose-response curve with a band, and effects by group. docs/bands.md derives them."""
