"""The steps of each command, in order. Each method of `Screen` calls one job here."""
