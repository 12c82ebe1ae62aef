"""What a person meant. No I/O."""
