package conformance_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

// An operation is one request, about a name or a deletion's id. The verb
// "finish" is no request: it stands for the end of a purge in the background.
type operation struct {
	verb, name, to, id, serial string
	days                       int
}

// An outcome is what matters of an answer.
type outcome struct {
	status  int
	id      string
	token   string
	commits int
	state   ledger.State
	days    int
	held    bool
}

// A dropped entity is one that a client has been given a deletion id for.
type dropped struct{ id, name string }

// draw chooses an operation on two namespaces of three names each, few enough
// that most operations meet another. pick returns a number below its argument.
func draw(pick func(int) int, scope, serial string, known []dropped) operation {
	namespace := func() string { return fmt.Sprint(scope, "_", pick(4)/3) }
	table := func() string { return fmt.Sprint(namespace(), "/t", pick(3)) }
	op := operation{serial: serial}
	if len(known) > 0 && pick(5) < 2 {
		d := known[len(known)-1-pick(min(len(known), 1+pick(len(known))))] // mostly a recent one
		verbs := []string{"restore", "restore", "restore", "restore", "purge", "purge", "purge", "release", "hold", "unhold", "unhold", "show"}
		op.verb, op.id = verbs[pick(len(verbs))], d.id
		if op.verb == "restore" && strings.Contains(d.name, "/") && pick(3) == 0 {
			op.to = table()
		}
		return op
	}
	if pick(10) == 0 {
		op.verb, op.name = []string{"hold-namespace", "unhold-namespace", "unhold-namespace"}[pick(3)], namespace()
		return op
	}
	if pick(4) == 0 {
		op.verb, op.name = []string{"create", "create", "drop"}[pick(3)], namespace()
		return op
	}
	verbs := []string{"create", "create", "create", "drop", "drop", "drop", "commit", "commit", "rename", "load"}
	if op.verb, op.name = verbs[pick(len(verbs))], table(); op.verb == "rename" {
		op.to = table()
	}
	return op
}

// drawAlone is draw for the only client of its namespaces, who also changes their rules.
// A drop that races with a rule may get either retention.
func drawAlone(pick func(int) int, scope, serial string, known []dropped) operation {
	if pick(20) == 0 {
		return operation{verb: "rule", name: fmt.Sprint(scope, "_", pick(2)), days: []int{0, 10, 14}[pick(3)], serial: serial}
	}
	return draw(pick, scope, serial, known)
}

type loadedTable struct {
	File     string `json:"metadata-location"`
	Metadata struct{ Properties map[string]string }
}

func (op operation) request() (method, path, body string) {
	namespace, table, isTable := strings.Cut(op.name, "/")
	toNamespace, to, _ := strings.Cut(op.to, "/")
	path = "/v1/namespaces/" + namespace
	if isTable {
		path += "/tables/" + table
	}
	token := fmt.Sprintf(`"properties": {"token": %q}}`, op.serial)
	switch {
	case op.verb == "show":
		return http.MethodGet, "/api/v1/deletions/" + op.id, ""
	case op.verb == "rule":
		return http.MethodPut, "/api/v1/policy/rules", fmt.Sprintf(`{"namespace": %q, "retention": "%dd"}`, op.name, op.days)
	case op.verb == "hold-namespace":
		return http.MethodPost, "/api/v1/holds", fmt.Sprintf(`{"namespace": %q, "reason": "a test"}`, op.name)
	case op.verb == "unhold-namespace":
		return http.MethodPost, "/api/v1/holds/end", fmt.Sprintf(`{"namespace": %q}`, op.name)
	case op.verb == "load":
		return http.MethodGet, path, ""
	case op.verb == "drop":
		return http.MethodDelete, path + "?purgeRequested=true", ""
	case op.verb == "commit":
		return http.MethodPost, path, setProperty("commit " + op.serial)
	case op.verb == "rename":
		return http.MethodPost, "/v1/tables/rename", renaming(namespace, table, toNamespace, to)
	case op.verb == "create" && isTable:
		return http.MethodPost, "/v1/namespaces/" + namespace + "/tables", strings.TrimSuffix(servertest.NewTable(table), "}") + ", " + token
	case op.verb == "create":
		return http.MethodPost, "/v1/namespaces", fmt.Sprintf(`{"namespace": [%q], %s`, namespace, token)
	case op.verb == "hold":
		body = `{"reason": "a test"}`
	case op.to != "":
		body = fmt.Sprintf(`{"namespace": [%q], "name": %q}`, toNamespace, to)
	}
	return http.MethodPost, "/api/v1/deletions/" + op.id + "/" + op.verb, body
}

// send makes op's request. Any goroutine may call it.
func (op operation) send(s *servertest.Server, headers ...string) (outcome, error) {
	method, path, body := op.request()
	answer, err := s.Send(method, path, body, headers...)
	if err != nil {
		return outcome{}, err
	}
	out := outcome{status: answer.Status, id: answer.Header.Get("Reprieve-Deletion-Id")}
	if out.status != http.StatusOK || op.verb != "show" && op.verb != "load" && op.verb != "commit" {
		return out, nil
	}
	var read struct {
		loadedTable
		Properties map[string]string // of a namespace
		ledger.Record
	}
	err = json.Unmarshal([]byte(answer.Body), &read)
	switch op.verb {
	case "show":
		out.state, out.days, out.held = read.State, int(read.RetentionExpiresAt.Sub(read.DeletedAt)/day), read.Covered()
	case "load", "commit":
		out.token = read.Properties["token"] + read.Metadata.Properties["token"]
		for key := range read.Metadata.Properties {
			if strings.HasPrefix(key, "commit ") {
				out.commits++
			}
		}
	}
	return out, err
}

// survey returns the reads that show whether a server holds just what m does.
func (m model) survey(scope string) (reads []operation) {
	for _, namespace := range []string{scope + "_0", scope + "_1"} {
		for _, table := range []string{"", "/t0", "/t1", "/t2"} {
			reads = append(reads, operation{verb: "load", name: namespace + table})
		}
	}
	for id := range m.deletions {
		reads = append(reads, operation{verb: "show", id: id})
	}
	return reads
}
