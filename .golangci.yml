version: "2"

run:
  # Checkouts on one machine take turns rather than fail.
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilerr
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - rowserrcheck
    - sqlclosecheck
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    # Who may import whom. docs/source.md has the picture.
    depguard:
      rules:
        foundations:
          list-mode: lax
          files: ["**/internal/problem/**", "**/internal/timeparse/**", "**/internal/pemfile/**", "**/internal/sqldb/**", "**/internal/storage/**", "!$test"]
          allow:
            - github.com/reprieve-project/reprieve/internal/problem
            - github.com/reprieve-project/reprieve/internal/timeparse
            - github.com/reprieve-project/reprieve/internal/pemfile
            - github.com/reprieve-project/reprieve/internal/sqldb
            - github.com/reprieve-project/reprieve/internal/storage
          deny:
            - {pkg: github.com/reprieve-project/reprieve/, desc: "these lie below the ledger"}
        ledger:
          list-mode: lax
          files: ["**/internal/ledger/**", "!$test"]
          allow:
            - github.com/reprieve-project/reprieve/internal/problem
            - github.com/reprieve-project/reprieve/internal/timeparse
            - github.com/reprieve-project/reprieve/internal/pemfile
            - github.com/reprieve-project/reprieve/internal/sqldb
            - github.com/reprieve-project/reprieve/internal/ledger
          deny:
            - {pkg: github.com/reprieve-project/reprieve/, desc: "the ledger knows nothing of tables, files, mail or HTTP"}
            - {pkg: net/http, desc: "the ledger knows nothing of tables, files, mail or HTTP"}
        tables:
          list-mode: lax
          files: ["**/internal/iceberg/**", "!**/internal/iceberg/rest/**", "!**/internal/iceberg/importer/**", "!$test"]
          allow:
            - github.com/reprieve-project/reprieve/internal/problem
            - github.com/reprieve-project/reprieve/internal/timeparse
            - github.com/reprieve-project/reprieve/internal/pemfile
            - github.com/reprieve-project/reprieve/internal/sqldb
            - github.com/reprieve-project/reprieve/internal/storage
            - github.com/reprieve-project/reprieve/internal/ledger
            - github.com/reprieve-project/reprieve/internal/iceberg
          deny:
            - {pkg: github.com/reprieve-project/reprieve/, desc: "tables never meet mail, and only rest and importer speak HTTP"}
            - {pkg: net/http, desc: "tables never meet mail, and only rest and importer speak HTTP"}
        table-protocol:
          list-mode: lax
          files: ["**/internal/iceberg/rest/**", "**/internal/iceberg/importer/**"]
          deny:
            - {pkg: github.com/reprieve-project/reprieve/internal/james, desc: "tables never meet mail"}
            - {pkg: github.com/reprieve-project/reprieve/internal/cli, desc: "tables never meet mail"}
        mail:
          list-mode: lax
          files: ["**/internal/james/**", "!$test"]
          allow:
            - github.com/reprieve-project/reprieve/internal/problem
            - github.com/reprieve-project/reprieve/internal/timeparse
            - github.com/reprieve-project/reprieve/internal/pemfile
            - github.com/reprieve-project/reprieve/internal/sqldb
            - github.com/reprieve-project/reprieve/internal/storage
            - github.com/reprieve-project/reprieve/internal/ledger
            - github.com/reprieve-project/reprieve/internal/james
          deny:
            - {pkg: github.com/reprieve-project/reprieve/, desc: "mail never meets tables, and speaks no HTTP"}
            - {pkg: net/http, desc: "mail never meets tables, and speaks no HTTP"}
        http-plumbing:
          list-mode: lax
          files: ["**/internal/server/web/**", "**/internal/server/metrics/**", "**/internal/server/webhook/**", "**/internal/auth/**", "**/deletion/*.go", "!$test"]
          deny:
            - {pkg: github.com/reprieve-project/reprieve/internal/iceberg, desc: "these serve both domains, and know neither"}
            - {pkg: github.com/reprieve-project/reprieve/internal/james, desc: "these serve both domains, and know neither"}
            - {pkg: github.com/reprieve-project/reprieve/internal/cli, desc: "these serve both domains, and know neither"}
        product:
          list-mode: lax
          files: ["$all", "!$test", "!**/internal/testkit/**"]
          deny:
            - {pkg: github.com/reprieve-project/reprieve/internal/testkit, desc: "only tests import test helpers"}
            - {pkg: testing, desc: "only tests import test helpers"}
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      enable-default-rules: true
      rules:
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,testing.TB"
        # The name of an unused parameter still says what an interface passes there.
        - name: unused-parameter
          disabled: true
    errcheck:
      exclude-functions:
        # Messages to a terminal or a client that has gone have no one to report to.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
  exclusions:
    rules:
      - linters: [errcheck]
        source: '^\s*defer .*\.(Close|Rollback)\(.*\)'
      # Its kinds read as problem.NotFound.
      - linters: [errname]
        path: internal/problem/

formatters:
  enable:
    - gofmt
    - goimports

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
