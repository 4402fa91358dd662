package web

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/reprieve-project/reprieve/internal/problem"
)

var errForeignPage = problem.Forbidden.Errorf("a page from another origin may not call this server")

// Loopback reports whether a host, with or without a port, can only be this machine.
func Loopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	addr, err := netip.ParseAddr(name)
	return strings.EqualFold(name, "localhost") || err == nil && addr.IsLoopback()
}

// refuseStrangers keeps web pages from a server that has no authentication. A
// browser on this machine would carry their requests to loopback: openly, with
// their Origin, or through a name of theirs that they have rebound to it.
func refuseStrangers(r *http.Request) error {
	if !Loopback(r.Host) {
		return problem.Forbidden.Errorf("the host %.100q is not loopback, and the server has no authentication", r.Host)
	}
	if origin := r.Header.Get("Origin"); origin != "" {
		if u, err := url.Parse(origin); err != nil || !strings.EqualFold(u.Host, r.Host) {
			return errForeignPage
		}
	}
	return nil
}
