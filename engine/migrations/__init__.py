"""What earlier releases stored, put into today's terms as it is read."""
