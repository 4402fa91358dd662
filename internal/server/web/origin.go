package web

import (
	"cmp"
	"net/http"
	"strings"
)

// Origin returns the scheme and host at which a request's sender reaches the server.
// It believes a proxy's headers, and so is only for what goes back to that sender.
func Origin(r *http.Request) string {
	forwarded := func(name string) string {
		first, _, _ := strings.Cut(r.Header.Get("X-Forwarded-"+name), ",")
		return strings.TrimSpace(first)
	}
	scheme := "http"
	if r.TLS != nil || strings.EqualFold(forwarded("Proto"), "https") {
		scheme = "https"
	}
	return scheme + "://" + cmp.Or(forwarded("Host"), r.Host)
}
