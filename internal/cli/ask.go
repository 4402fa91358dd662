package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
)

// ask puts a question, and unless the answer is yes returns an error that begins with otherwise.
func ask(ctx context.Context, in io.Reader, side io.Writer, question, otherwise string) error {
	fmt.Fprint(side, question+"? [y/N] ")
	answered := make(chan string, 1)
	go func() { // a read of the terminal cannot be interrupted, so it may last until the process ends
		line, _ := bufio.NewReader(in).ReadString('\n') // an error is no answer
		answered <- line
	}()
	var line string
	select {
	case line = <-answered:
	case <-ctx.Done():
	}
	fmt.Fprintln(side)
	switch answer := strings.ToLower(strings.TrimSpace(line)); {
	case answer == "y" || answer == "yes":
		return nil
	case line == "":
		return errors.New(otherwise + ": answer the question, or add --yes")
	}
	return errors.New(otherwise)
}
