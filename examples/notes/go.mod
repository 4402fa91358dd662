module example.com/notes

go 1.26.0

require modernc.org/sqlite v1.63.0
