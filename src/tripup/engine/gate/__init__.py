"""`tripup gate`: four phases of faults, a risk profile, and a dated record of the result."""
