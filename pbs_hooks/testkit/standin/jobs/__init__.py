"""What the server does with jobs and reservations, from their submission to their end."""
