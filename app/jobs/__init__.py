"""The job queue and its workers, on Procrastinate and PostgreSQL.

Our own `jobs` table says what is to be done. Each waiting job has a ticket, which is a Procrastinate job
that calls one worker to it. A ticket can be lost or arrive twice without harm: claiming the job is atomic,
and a waiting job that has no ticket is given another.
"""
