"""Beyond the sweep: combinations of faults, background failure, and other inputs. It drives the one engine."""
