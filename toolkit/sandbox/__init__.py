"""What to start (`spec`), and one live sandbox (`connection`)."""
