package web

import (
	"context"
	"errors"
	"net/http"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// An Error is the body of every failure, in the shape of Iceberg's protocol.
// A handler returns one to choose the status and the type itself.
type Error struct {
	Message string `json:"message"`
	Type    string `json:"type"`
	Code    int    `json:"code"`
}

func (e *Error) Error() string { return e.Message }

// ErrorBody is the JSON around an [Error].
type ErrorBody struct {
	Error *Error `json:"error"`
}

// statusHungUp is for the logs and metrics of a request whose caller has gone.
const statusHungUp = 499

var statuses = []struct {
	kind error
	code int
	name string
}{
	// Iceberg's clients take 504 on a commit for an unknown outcome, and keep their files.
	{problem.Unknown, http.StatusGatewayTimeout, "CommitStateUnknownException"},
	{problem.Unavailable, http.StatusServiceUnavailable, "ServiceUnavailableException"},
	{problem.Unauthenticated, http.StatusUnauthorized, "NotAuthorizedException"},
	{problem.Forbidden, http.StatusForbidden, "ForbiddenException"},
	{problem.TooLarge, http.StatusRequestEntityTooLarge, "BadRequestException"},
	{problem.Invalid, http.StatusBadRequest, "BadRequestException"},
	{problem.NotFound, http.StatusNotFound, "NotFoundException"},
	{problem.Conflict, http.StatusConflict, "ConflictException"},
	{problem.Gone, http.StatusGone, "GoneException"},
	{problem.Outdated, http.StatusPreconditionFailed, "PreconditionFailedException"},
	{context.Canceled, statusHungUp, "CanceledException"},
}

// Explain returns what a caller is told of err. A fault of the server's own is
// told only to the log.
func Explain(err error) *Error {
	if chosen := new(Error); errors.As(err, &chosen) {
		return chosen
	}
	for _, s := range statuses {
		if errors.Is(err, s.kind) {
			return &Error{Message: err.Error(), Type: s.name, Code: s.code}
		}
	}
	return &Error{Message: "the server failed; its log has the cause under this response's X-Request-Id", Type: "InternalServerError", Code: http.StatusInternalServerError}
}
