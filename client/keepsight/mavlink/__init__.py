"""A session as a MAVLink tracking camera. The modules here need the `mavlink` extra."""
