"""Pure checks on histories. Each module here registers its own, as a user's file would."""
