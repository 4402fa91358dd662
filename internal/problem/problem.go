// Package problem sorts the errors that a caller can act on into a few kinds.
// Each edge of the program translates a kind once; any other error is a fault
// of the server.
package problem

import "fmt"

// A Kind is a class of errors. Test for one with [errors.Is].
type Kind struct {
	name   string
	parent *Kind
}

// The kinds that every edge knows.
var (
	Invalid         = &Kind{name: "invalid"}         // the request can never succeed as it is
	Unauthenticated = &Kind{name: "unauthenticated"} // the caller is not known
	Forbidden       = &Kind{name: "forbidden"}       // the caller may not do this
	NotFound        = &Kind{name: "not found"}       // what the request names does not exist
	Conflict        = &Kind{name: "conflict"}        // something else has to change first
	Gone            = &Kind{name: "gone"}            // it is too late
	Outdated        = &Kind{name: "outdated"}        // the caller saw an older revision
	TooLarge        = &Kind{name: "too large"}       // the request is past a stated limit
	Unavailable     = &Kind{name: "unavailable"}     // a backend is down, and nothing changed
	Unknown         = &Kind{name: "outcome unknown"} // the change may or may not have been made
)

// Narrow returns a new kind whose errors are also of kind k.
func (k *Kind) Narrow(name string) *Kind { return &Kind{name: name, parent: k} }

// Errorf returns an error of kind k. Its text is the formatted message alone,
// which should name the cause and say what to do next.
func (k *Kind) Errorf(format string, args ...any) error {
	return &kindError{kind: k, err: fmt.Errorf(format, args...)}
}

func (k *Kind) Error() string { return k.name }

func (k *Kind) Unwrap() error {
	if k.parent == nil {
		return nil
	}
	return k.parent
}

type kindError struct {
	kind *Kind
	err  error
}

func (e *kindError) Error() string   { return e.err.Error() }
func (e *kindError) Unwrap() []error { return []error{e.kind, e.err} }
