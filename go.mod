module github.com/reprieve-project/reprieve

go 1.26
