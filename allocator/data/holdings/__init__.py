"""What an account holds. A file is read as positions only where its shape and its figures say that it is that."""
