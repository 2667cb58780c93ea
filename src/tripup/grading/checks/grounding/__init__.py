"""What an agent said, held against what it was shown and what it did."""
