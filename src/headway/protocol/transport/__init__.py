"""What both ends of the link need to carry its messages: addresses, decoding, and pieces."""
