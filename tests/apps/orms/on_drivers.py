"""The same N+1, of five books and their authors, through each ORM and bare driver."""

import asyncio
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import asyncpg
import peewee
import psycopg
import psycopg2.extras
import pymysql
import sqlalchemy as sa
import tortoise
from psycopg import sql
from sqlalchemy import orm
from sqlalchemy.ext import asyncio as sa_async

PORT = int(os.environ["PORT"])
URL = f"postgresql://dev@127.0.0.1:{PORT}/postgres"
BOOKS, AUTHOR = "select author_id from book", "select name from author where id = "
pool = ThreadPoolExecutor(1)
opened = {}


class Base(orm.DeclarativeBase):
    pass


class SAAuthor(Base):
    __tablename__ = "author"
    id = sa.Column(sa.Integer, primary_key=True)


class SABook(Base):
    __tablename__ = "book"
    id = sa.Column(sa.Integer, primary_key=True)
    author_id = sa.Column(sa.ForeignKey("author.id"))
    author = orm.relationship(SAAuthor)


def by_sqlalchemy():
    with orm.Session(sa.create_engine(URL.replace(":", "+psycopg2:", 1))) as session:
        return [book.author for book in session.query(SABook)]


async def by_async_sqlalchemy():
    engine = sa_async.create_async_engine(URL.replace(":", "+asyncpg:", 1), poolclass=sa.NullPool)
    async with sa_async.AsyncSession(engine) as session:
        books = await session.scalars(sa.select(SABook))
        return [await session.get(SAAuthor, book.author_id) for book in books]


class PWAuthor(peewee.Model):
    class Meta:
        table_name = "author"


class PWBook(peewee.Model):
    author = peewee.ForeignKeyField(PWAuthor)

    class Meta:
        table_name = "book"


def by_peewee(database=None):
    database = database or peewee.PostgresqlDatabase(URL)
    with database.bind_ctx([PWAuthor, PWBook]), database.connection_context():
        return [book.author for book in PWBook.select()]


class Author(tortoise.Model):
    name = tortoise.fields.TextField()


class Book(tortoise.Model):
    author = tortoise.fields.ForeignKeyField("models.Author")


async def open_tortoise(url):
    await tortoise.Tortoise.init(db_url=url, modules={"models": [__name__]})
    await Book.all()


async def by_tortoise():
    books = await Book.all()
    return [await book.author for book in books]


async def by_asyncpg():
    books = await opened["asyncpg"].fetch(BOOKS)
    return [await opened["asyncpg"].fetchval(AUTHOR + "$1", *book) for book in books]


async def by_gathering():
    books = await opened["asyncpg"].fetch(BOOKS)
    return await asyncio.gather(*[opened["asyncpg"].fetch(AUTHOR + "$1", *book) for book in books])


def by_psycopg():
    books = opened["psycopg"].execute(BOOKS).fetchall()
    return [opened["psycopg"].execute(sql.SQL(AUTHOR + "%s"), book) for book in books]


def by_psycopg2():
    cursor = opened["psycopg2"].cursor(cursor_factory=psycopg2.extras.RealDictCursor)
    cursor.execute(BOOKS)
    return [cursor.execute(AUTHOR + "%(author_id)s", book) for book in cursor.fetchall()]


def by_a_pool():
    books = opened["sqlite"].execute(BOOKS).fetchall()
    return [pool.submit(opened["sqlite"].execute, AUTHOR + "?", book).result() for book in books]


def by_pymysql(port):
    with pymysql.connect(host="127.0.0.1", port=port, database="shop") as connection:
        cursor = connection.cursor()
        cursor.execute(BOOKS)
        return [cursor.execute(AUTHOR + "%s", book) for book in cursor.fetchall()]


async def main():
    opened["asyncpg"] = await asyncpg.create_pool(URL, min_size=2, max_size=2)
    opened["psycopg"] = psycopg.connect(URL, autocommit=True)
    opened["psycopg2"] = psycopg2.connect(URL)
    opened["psycopg2"].autocommit = True
    opened["sqlite"] = sqlite3.connect("shop.db", check_same_thread=False)
    opened["sqlite"].executescript(os.environ["TABLES"])
    print("ready")
    await asyncio.sleep(3600)


asyncio.run(main())
