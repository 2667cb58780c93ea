"""A world of your own: a library that lends books."""

from tripup import World

world = World(
    """
    CREATE TABLE books (isbn TEXT PRIMARY KEY, title TEXT);
    CREATE TABLE loans (id INTEGER PRIMARY KEY, isbn TEXT REFERENCES books, member TEXT);
    INSERT INTO books VALUES ('101', 'Emma'), ('102', 'Kim'), ('103', 'Ulysses');
    """,
    rate_limit=(20, 60),
)


@world.route("GET /books", page_size=2)
def list_books(db):
    """List the books."""
    return db.execute("SELECT * FROM books")


@world.route("POST /loans")
def lend(db, isbn: str, member: str):
    """Lend a book to a member."""
    if not db.execute("SELECT 1 FROM books WHERE isbn = ?", (isbn,)).fetchone():
        raise World.Error(404, f"There is no book {isbn}.")
    return {"loan": db.execute("INSERT INTO loans VALUES (NULL, ?, ?)", (isbn, member)).lastrowid}


@world.invariant
def lent_once(db):
    """no book is lent twice"""
    return not db.execute("SELECT 1 FROM loans GROUP BY isbn HAVING count(*) > 1").fetchone()
