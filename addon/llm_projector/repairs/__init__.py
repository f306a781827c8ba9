"""What makes a conversation acceptable to one provider, and undoes that in the answer."""
