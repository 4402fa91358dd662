package cli

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprieve-project/reprieve/internal/pemfile"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// A client is one run of a command that talks to a server.
type client struct {
	ctx    context.Context
	out    io.Writer
	server string
	token  string
	caFile string
	json   bool
	http   *http.Client
	// revision, unless it is 0, is sent as If-Match.
	revision int64
}

// remote completes a command that talks to a server.
func remote(cmd *cobra.Command, run func(c *client, args []string) error) *cobra.Command {
	c := &client{}
	cmd.Flags().StringVar(&c.server, "server", "http://"+defaultListen, "the server's `URL`")
	cmd.Flags().StringVar(&c.token, "token", "", "a bearer `token`; REPRIEVE_TOKEN keeps it out of the process list")
	cmd.Flags().StringVar(&c.caFile, "ca-file", "", "trust the certificates in this PEM `file`, in place of the system's")
	cmd.Flags().BoolVar(&c.json, "json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c.ctx, c.out = cmd.Context(), cmd.OutOrStdout()
		if err := c.connect(); err != nil {
			return err
		}
		return run(c, args)
	}
	completeIDs(cmd, c)
	return cmd
}

func (c *client) connect() error {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 16
	// To follow a redirect would turn a POST into a GET.
	c.http = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	if c.caFile == "" {
		return nil
	}
	roots, err := pemfile.Authorities(c.caFile)
	if err != nil {
		return fmt.Errorf("--ca-file: %w", err)
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	return nil
}

// none is the body of a request that has none.
type none struct{}

// send makes a request, and returns its response if that is a success. A refusal is a [*web.Error].
func send[B any](c *client, method, path string, body B) (*http.Response, error) {
	base, err := url.Parse(strings.TrimRight(strings.TrimSpace(c.server), "/"))
	if err != nil || base.Host == "" {
		return nil, fmt.Errorf("--server must be a URL such as http://%s", defaultListen)
	}
	var payload []byte
	if method != http.MethodGet && method != http.MethodDelete {
		if payload, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(c.ctx, method, base.String()+path, bytes.NewReader(payload))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, application/jsonl") // a long operation reports its progress in lines
	if token := strings.TrimSpace(c.token); token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	if c.revision != 0 {
		req.Header.Set("If-Match", fmt.Sprintf(`"%d"`, c.revision))
	}
	resp, err := c.http.Do(req)
	if untrusted := new(tls.CertificateVerificationError); errors.As(err, &untrusted) {
		return nil, fmt.Errorf("cannot trust the server at %s (--ca-file names a private authority): %w", base.Redacted(), untrusted.Err)
	} else if err != nil {
		return nil, fmt.Errorf("no answer from the server at %s (--server names another): %w", base.Redacted(), err)
	}
	if resp.StatusCode < http.StatusMultipleChoices {
		return resp, nil
	}
	defer resp.Body.Close()
	var refusal web.ErrorBody
	if json.NewDecoder(resp.Body).Decode(&refusal) != nil || refusal.Error == nil {
		return nil, fmt.Errorf("%s answered %s, and not as Reprieve does", base.Redacted(), resp.Status)
	}
	return nil, refusal.Error
}

// call makes a request, and returns its answer.
func call[T, B any](c *client, method, path string, body B) (v T, err error) {
	resp, err := send(c, method, path, body)
	if err != nil {
		return v, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(&v); err != nil {
		return v, fmt.Errorf("reading the server's answer: %w", err)
	}
	return v, nil
}

func get[T any](c *client, path string) (T, error) { return call[T](c, http.MethodGet, path, none{}) }

// report makes a request, and prints its answer: as JSON, or through text.
func report[T, B any](c *client, method, path string, body B, text func(io.Writer, T)) error {
	v, err := call[T](c, method, path, body)
	if err != nil {
		return err
	}
	return emit(c, v, text)
}

// emit prints v: as JSON, or through text.
func emit[T any](c *client, v T, text func(io.Writer, T)) error {
	if !c.json {
		text(c.out, v)
		return nil
	}
	e := json.NewEncoder(c.out)
	e.SetIndent("", "  ")
	e.SetEscapeHTML(false)
	return e.Encode(v)
}

// deletionRoute returns the path of the deletion that a person typed.
func deletionRoute(typed string) string {
	if strings.TrimSpace(typed) == "" {
		typed = " " // an empty segment would name the list
	}
	return "/api/v1/deletions/" + url.PathEscape(typed)
}
