"""The models that users build, and what they can do."""
