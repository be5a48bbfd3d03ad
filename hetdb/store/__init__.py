"""The database file: connections, migrations, SQL definitions and the SQLAlchemy dialect."""
