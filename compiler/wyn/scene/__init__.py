"""What a user says about a picture, beyond the program itself."""
