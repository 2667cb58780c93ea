"""The seams: every call that an agent makes arrives here, and is answered truly or with a fault."""
