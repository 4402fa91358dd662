package connect

import (
	"database/sql"
	"errors"
	"net/url"
	"strings"

	"github.com/go-sql-driver/mysql"
)

func openMySQL(u *url.URL) (*sql.DB, error) {
	name := strings.TrimPrefix(u.Path, "/")
	if name == "" {
		return nil, errors.New("it names no database")
	}
	config, err := mysql.ParseDSN("tcp(" + u.Host + ")/" + url.PathEscape(name) + "?" + u.RawQuery)
	if err != nil {
		return nil, err
	}
	config.User = u.User.Username()
	config.Passwd, _ = u.User.Password()
	config.ClientFoundRows = true   // an UPDATE that changes nothing counts, as on the other engines
	config.InterpolateParams = true // one round trip a statement instead of three
	config.Logger = &mysql.NopLogger{}
	if config.Timeout == 0 {
		config.Timeout = dialTimeout
	}
	if config.Params == nil {
		config.Params = map[string]string{}
	}
	// The default level locks the gaps between rows, so unrelated names would collide.
	config.Params["transaction_isolation"] = "'READ-COMMITTED'"
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}
