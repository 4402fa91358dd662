openapi: 3.0.3
info:
  title: Reprieve
  version: "1"
  description: |
    Deletions, their history, policy, tokens and mail. The Iceberg REST protocol under `/v1` has its own specification.

    `x-role` is the least role that an operation needs. With `x-grants`, a grant of that role on what the request names will do,
    and a list has only what the caller may read. An unknown query parameter or body field is refused with 400.
    Responses may gain fields. Every response has an `X-Request-Id`, which is the request's own if it sent one.
  license: {name: Apache-2.0, url: "https://www.apache.org/licenses/LICENSE-2.0"}
security:
  - bearer: []
  - {}
tags:
  - {name: deletions}
  - {name: operations}
  - {name: policy}
  - {name: tables}
  - {name: access}
  - {name: mail, description: "Without a keyspace, each answers 409."}

paths:
  /api/v1/deletions:
    get:
      operationId: listDeletions
      summary: List deletions, newest first
      description: Only an admin sees those of mail.
      tags: [deletions]
      x-role: reader
      x-grants: true
      parameters:
        - {name: state, in: query, schema: {type: array, items: {$ref: "#/components/schemas/State"}}}
        - $ref: "#/components/parameters/EntityTypes"
        - {name: namespace, in: query, schema: {type: string}, description: "With dots. Picks the namespace and all that is nested in it. For mail, the user."}
        - {name: name, in: query, schema: {type: string}}
        - {name: search, in: query, schema: {type: string}, description: "Words, in any case and order, with * for any text. Each is part of the dotted name, of the name that it was restored under or of a restorable mail's subject or sender, or is the first 8 or more characters of the id."}
        - {name: exclude, in: query, schema: {type: array, items: {type: string}}, description: "Patterns of names or full names to leave out, in any case."}
        - {name: loose, in: query, schema: {type: boolean}, description: "If no deletion has the very name, read it as a full name, a pattern or a restored name. If nothing is found, suggest other letter cases."}
        - {name: deleted_by, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/Since"
        - $ref: "#/components/parameters/Until"
        - $ref: "#/components/parameters/PageSize"
        - $ref: "#/components/parameters/PageToken"
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/Deletions"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/deletions/{id}:
    parameters: [{$ref: "#/components/parameters/ID"}]
    get:
      operationId: getDeletion
      summary: Show a deletion, and what it holds
      tags: [deletions]
      x-role: reader
      x-grants: true
      responses:
        "200": {$ref: "#/components/responses/Deletion"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/deletions/{id}/events:
    parameters: [{$ref: "#/components/parameters/ID"}]
    get:
      operationId: listDeletionEvents
      summary: List all of a deletion's events, oldest first
      tags: [deletions]
      x-role: reader
      x-grants: true
      responses:
        "200": {description: The events, content: {application/json: {schema: {$ref: "#/components/schemas/Events"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/deletions/{id}/plan:
    parameters: [{$ref: "#/components/parameters/ID"}]
    get:
      operationId: planPurge
      summary: Show what a purge would remove and keep
      tags: [deletions]
      x-role: reader
      x-grants: true
      parameters:
        - {name: files, in: query, schema: {type: boolean}, description: As in the body of a purge.}
      responses:
        "200": {description: The receipt that a purge would give now, content: {application/json: {schema: {$ref: "#/components/schemas/Receipt"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/deletions/{id}/recoverability:
    parameters: [{$ref: "#/components/parameters/ID"}]
    get:
      operationId: getRecoverability
      summary: Look at the data, and say whether it would come back whole
      tags: [deletions]
      x-role: reader
      x-grants: true
      responses:
        "200": {description: The verdict, content: {application/json: {schema: {$ref: "#/components/schemas/Recoverability"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/deletions/{id}/files:
    parameters: [{$ref: "#/components/parameters/ID"}]
    get:
      operationId: listRemovedFiles
      summary: List every file that a finished purge or vacuum removed
      description: A file comes twice if the purge was interrupted.
      tags: [deletions]
      x-role: reader
      x-grants: true
      parameters: [{$ref: "#/components/parameters/PageToken"}]
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/RemovedFiles"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/deletions/{id}/restore:
    parameters: [{$ref: "#/components/parameters/ID"}, {$ref: "#/components/parameters/IfMatch"}]
    post:
      operationId: restore
      summary: Bring back what a deletion took
      description: |
        A writer restores what they dropped or own, unless it is held. Repeating a finished restore changes nothing and
        answers 200. The answer is 409 if the name is taken, the parent is gone or files are missing, and 410 once a purge has begun.
      tags: [deletions]
      x-role: writer
      x-grants: true
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/RestoreRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/Deletion"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/deletions/{id}/release:
    parameters: [{$ref: "#/components/parameters/ID"}, {$ref: "#/components/parameters/IfMatch"}]
    post:
      operationId: release
      summary: Free the name that a deletion reserves
      tags: [deletions]
      x-role: writer
      x-grants: true
      responses:
        "200": {$ref: "#/components/responses/Deletion"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/deletions/{id}/purge:
    parameters: [{$ref: "#/components/parameters/ID"}, {$ref: "#/components/parameters/IfMatch"}]
    post:
      operationId: purge
      summary: End the retention now, which cannot be undone
      description: With `files`, a purged deletion's kept files are purged as a new deletion, which is the one returned.
      tags: [deletions]
      x-role: admin
      x-grants: true
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/PurgeRequest"}}}}
      responses:
        "202": {$ref: "#/components/responses/Deletion"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/deletions/{id}/hold:
    parameters: [{$ref: "#/components/parameters/ID"}, {$ref: "#/components/parameters/IfMatch"}]
    post:
      operationId: hold
      summary: Keep a deletion from being purged, for a reason that must be given
      tags: [deletions]
      x-role: admin
      x-grants: true
      requestBody: {$ref: "#/components/requestBodies/Reason"}
      responses:
        "200": {$ref: "#/components/responses/Deletion"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/deletions/{id}/unhold:
    parameters: [{$ref: "#/components/parameters/ID"}, {$ref: "#/components/parameters/IfMatch"}]
    post:
      operationId: unhold
      summary: End a hold; an overdue purge then starts
      tags: [deletions]
      x-role: admin
      x-grants: true
      requestBody: {$ref: "#/components/requestBodies/Reason"}
      responses:
        "200": {$ref: "#/components/responses/Deletion"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/deletions/{id}/extend:
    parameters: [{$ref: "#/components/parameters/ID"}, {$ref: "#/components/parameters/IfMatch"}]
    post:
      operationId: extend
      summary: Move a deadline later
      tags: [deletions]
      x-role: admin
      x-grants: true
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Extension"}}}}
      responses:
        "200": {$ref: "#/components/responses/Deletion"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/deletions/{id}/retry:
    parameters: [{$ref: "#/components/parameters/ID"}, {$ref: "#/components/parameters/IfMatch"}]
    post:
      operationId: retry
      summary: Redeliver a deletion's dead letters
      tags: [deletions]
      x-role: admin
      x-grants: true
      responses:
        "200": {$ref: "#/components/responses/Deletion"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/restore-plan:
    post:
      operationId: planRestores
      summary: Say what a restore of several deletions would do, and change nothing
      description: To carry a plan out, send each planned step's request to restoreDeletion, once the step that it comes after has succeeded.
      tags: [deletions]
      x-role: reader
      x-grants: true
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/PlanRequest"}}}}
      responses:
        "200": {description: The steps in order, content: {application/json: {schema: {$ref: "#/components/schemas/RestorePlan"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/usage:
    get:
      operationId: getUsage
      summary: Show the storage that deletions, kept files and safety copies hold
      tags: [deletions]
      x-role: reader
      x-grants: true
      parameters:
        - {name: namespace, in: query, schema: {type: string}, description: With dots. Picks the namespace and all that is nested in it.}
      responses:
        "200": {description: The bytes, content: {application/json: {schema: {$ref: "#/components/schemas/Usage"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/events:
    get:
      operationId: listEvents
      summary: List the audit trail, oldest first
      description: Only an admin sees the events of mail.
      tags: [deletions]
      x-role: reader
      x-grants: true
      parameters:
        - {name: deletion_id, in: query, schema: {type: string}}
        - {name: event_type, in: query, schema: {type: array, items: {$ref: "#/components/schemas/EventType"}}}
        - $ref: "#/components/parameters/EntityTypes"
        - {name: actor, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/Since"
        - $ref: "#/components/parameters/Until"
        - $ref: "#/components/parameters/PageSize"
        - $ref: "#/components/parameters/PageToken"
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/Events"}}}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/holds:
    get:
      operationId: listHolds
      summary: List the holds on namespaces, and then those on deletions
      description: Only an admin sees those of mail.
      tags: [deletions]
      x-role: reader
      x-grants: true
      responses:
        "200": {description: The holds, content: {application/json: {schema: {$ref: "#/components/schemas/Holds"}}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: holdNamespace
      summary: Hold a namespace or a mail user, with all that is in it and its present and future deletions
      tags: [deletions]
      x-role: admin
      x-grants: true
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/HoldRequest"}}}}
      responses:
        "200": {description: The holds placed, content: {application/json: {schema: {$ref: "#/components/schemas/Holds"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/holds/end:
    post:
      operationId: unholdNamespace
      summary: End the hold on a namespace or a mail user
      tags: [deletions]
      x-role: admin
      x-grants: true
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/HoldRequest"}}}}
      responses:
        "200": {description: The holds ended, content: {application/json: {schema: {$ref: "#/components/schemas/Holds"}}}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/status:
    get:
      operationId: getStatus
      summary: Show the ledger at a glance
      tags: [operations]
      x-role: reader
      responses:
        "200": {$ref: "#/components/responses/Status"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/pause:
    post:
      operationId: pause
      summary: Stop all destruction, on every replica
      tags: [operations]
      x-role: admin
      requestBody: {$ref: "#/components/requestBodies/Reason"}
      responses:
        "200": {$ref: "#/components/responses/Status"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/resume:
    post:
      operationId: resume
      summary: End a pause
      tags: [operations]
      x-role: admin
      responses:
        "200": {$ref: "#/components/responses/Status"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/check:
    get:
      operationId: check
      summary: Audit the ledger against the rows, and change nothing
      tags: [operations]
      x-role: admin
      parameters:
        - {name: storage, in: query, schema: {type: boolean}, description: "Also list the warehouse, and look for the files of every live table."}
      responses:
        "200": {description: The findings, content: {application/json: {schema: {$ref: "#/components/schemas/Check"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/reconcile:
    post:
      operationId: reconcile
      summary: Take the newer metadata files and the unknown tables that the warehouse has
      tags: [operations]
      x-role: admin
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/ReconcileRequest"}}}}
      responses:
        "200": {description: What was found, content: {application/json: {schema: {$ref: "#/components/schemas/Reconciliation"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/dead-letters:
    get:
      operationId: listDeadLetters
      summary: List the purges and webhooks that have run out of attempts
      tags: [operations]
      x-role: admin
      responses:
        "200": {description: The dead letters, content: {application/json: {schema: {$ref: "#/components/schemas/DeadLetters"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/dead-letters/retry:
    post:
      operationId: retryAll
      summary: Redeliver every dead letter
      tags: [operations]
      x-role: admin
      responses:
        "200": {description: The deletions that had one, content: {application/json: {schema: {$ref: "#/components/schemas/Retried"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/openapi.yaml:
    get:
      operationId: getOpenAPI
      summary: Fetch this document
      tags: [operations]
      x-role: anyone
      security: []
      responses:
        "200": {description: This document, content: {application/yaml: {}}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/policy:
    get:
      operationId: getPolicy
      summary: Show the defaults and the rules
      tags: [policy]
      x-role: reader
      x-grants: true
      responses:
        "200": {$ref: "#/components/responses/Policy"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/policy/terms:
    get:
      operationId: explainTerms
      summary: Show the terms of one name, and the rule behind each
      tags: [policy]
      x-role: reader
      x-grants: true
      parameters:
        - {name: namespace, in: query, required: true, schema: {type: string}, description: "With dots, or a mail user."}
        - {name: name, in: query, schema: {type: string}, description: "Without it, the namespace or the user itself."}
        - {name: entity_type, in: query, schema: {type: string}, description: "By default a table or a namespace, and mail if the namespace has an @."}
      responses:
        "200": {description: The terms, content: {application/json: {schema: {$ref: "#/components/schemas/Explanation"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/policy/rules:
    put:
      operationId: setRule
      summary: Add a rule, in place of any with the same patterns
      description: It moves no existing deadline.
      tags: [policy]
      x-role: admin
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Rule"}}}}
      responses:
        "200": {description: "The policy, and what the rule does", content: {application/json: {schema: {$ref: "#/components/schemas/RuleReport"}}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: removeRule
      summary: Remove the rule that has these patterns
      tags: [policy]
      x-role: admin
      parameters:
        - {name: namespace, in: query, schema: {type: string, default: "*"}}
        - {name: name, in: query, schema: {type: string, default: "*"}}
        - {name: entity_type, in: query, schema: {type: string}}
      responses:
        "200": {$ref: "#/components/responses/Policy"}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/namespaces/{namespace}/tables/{table}:
    parameters: [{$ref: "#/components/parameters/Namespace"}, {$ref: "#/components/parameters/Table"}]
    get:
      operationId: getEntry
      summary: Show the owner, tags and columns of a live table or view
      tags: [tables]
      x-role: reader
      x-grants: true
      responses:
        "200": {$ref: "#/components/responses/Entry"}
        default: {$ref: "#/components/responses/Error"}
    patch:
      operationId: label
      summary: Change the owner and the tags
      description: A writer cannot take a table from its owner.
      tags: [tables]
      x-role: writer
      x-grants: true
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Labels"}}}}
      responses:
        "200": {$ref: "#/components/responses/Entry"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/namespaces/{namespace}/tables/{table}/adopt:
    parameters: [{$ref: "#/components/parameters/Namespace"}, {$ref: "#/components/parameters/Table"}]
    post:
      operationId: adopt
      summary: Let a purge remove the files of a registered table
      tags: [tables]
      x-role: admin
      responses:
        "200": {$ref: "#/components/responses/Entry"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/namespaces/{namespace}/tables/{table}/refresh:
    parameters: [{$ref: "#/components/parameters/Namespace"}, {$ref: "#/components/parameters/Table"}]
    post:
      operationId: refresh
      summary: Move a registered table or view on to another of its metadata files
      description: It is a commit, and drops nothing. It answers 409 unless the entry is as_registered, and the file has the same UUID.
      tags: [tables]
      x-role: writer
      x-grants: true
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [metadata_location], properties: {metadata_location: {type: string}}}
      responses:
        "200": {$ref: "#/components/responses/Entry"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/namespaces/{namespace}/adopt:
    parameters: [{$ref: "#/components/parameters/Namespace"}]
    post:
      operationId: adoptNamespace
      summary: Adopt every table and view in a namespace, and in those nested in it
      description: Each is a change of its own. After a failure, ask again for the rest.
      tags: [tables]
      x-role: admin
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {dry_run: {type: boolean}}}
      responses:
        "200":
          description: What was adopted, or in a dry run would be
          content:
            application/json:
              schema:
                type: object
                required: [dry_run, adopted, unchanged]
                properties:
                  dry_run: {type: boolean}
                  adopted:
                    type: array
                    items: {type: object, required: [namespace, name], properties: {namespace: {$ref: "#/components/schemas/Texts"}, name: {type: string}}}
                  unchanged: {type: integer, description: Those that owned all their files already.}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/changes:
    get:
      operationId: listChanges
      summary: List the changes to tables, views and namespaces, newest first
      tags: [tables]
      x-role: reader
      x-grants: true
      parameters:
        - {name: namespace, in: query, schema: {type: string}, description: "With dots. Without name, it takes in all that is nested in it."}
        - {name: name, in: query, schema: {type: string}, description: "Each table or view that has or had this name, under all its names."}
        - {name: actor, in: query, schema: {type: string}}
        - {name: operation, in: query, schema: {type: array, items: {$ref: "#/components/schemas/Operation"}}}
        - {name: destructive, in: query, schema: {type: boolean}, description: "If true, only changes that took something away."}
        - $ref: "#/components/parameters/Since"
        - $ref: "#/components/parameters/Until"
        - $ref: "#/components/parameters/PageSize"
        - $ref: "#/components/parameters/PageToken"
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/Changes"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/rewind:
    post:
      operationId: rewind
      summary: Take a table, a view or a namespace back to a time, or to just before a change
      description: |
        409 names files that are missing, 410 gives the earliest time that works, and 412 says that the plan is no longer that of plan_token.
      tags: [tables]
      x-role: writer
      x-grants: true
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/RewindRequest"}}}}
      responses:
        "200": {description: The plan, content: {application/json: {schema: {$ref: "#/components/schemas/RewindPlan"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/repair:
    post:
      operationId: repair
      summary: Bring back the files that clients have deleted from a live table, or from all in a namespace
      tags: [tables]
      x-role: writer
      x-grants: true
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/RepairRequest"}}}}
      responses:
        "200": {description: The tables that lacked files, content: {application/json: {schema: {$ref: "#/components/schemas/Repair"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/vacuum:
    post:
      operationId: vacuum
      summary: Remove the files that only expired snapshots named, once their window has ended
      description: Each table gets a deletion of the type vacuum, which is purged in the background and ends with a receipt.
      tags: [tables]
      x-role: admin
      x-grants: true
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/VacuumRequest"}}}}
      responses:
        "200": {description: What became of each table, content: {application/json: {schema: {$ref: "#/components/schemas/Vacuums"}}}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/whoami:
    get:
      operationId: whoami
      summary: Show the caller's name and role
      tags: [access]
      x-role: none
      x-grants: true
      responses:
        "200": {description: The caller, content: {application/json: {schema: {$ref: "#/components/schemas/Principal"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/grants:
    get:
      operationId: listGrants
      summary: List the caller's own grants, and those where they are admin
      tags: [access]
      x-role: none
      x-grants: true
      parameters:
        - {name: who, in: query, schema: {type: string}}
        - {name: namespace, in: query, schema: {type: string}, description: "With dots. Picks the grants on it, above it and nested in it."}
      responses:
        "200": {description: The grants, content: {application/json: {schema: {$ref: "#/components/schemas/Grants"}}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: grant
      summary: Give a role in a namespace, in place of any that the same grant gave
      description: When it answers, every replica obeys the change.
      tags: [access]
      x-role: admin
      x-grants: true
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/GrantRequest"}}}}
      responses:
        "200": {description: The grant, content: {application/json: {schema: {$ref: "#/components/schemas/Grant"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/grants/revoke:
    post:
      operationId: revokeGrant
      summary: End a grant
      description: When it answers, every replica obeys the change.
      tags: [access]
      x-role: admin
      x-grants: true
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/GrantRequest"}}}}
      responses:
        "200": {description: The grant that has ended, content: {application/json: {schema: {$ref: "#/components/schemas/Grant"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/tokens:
    get:
      operationId: listTokens
      summary: List the tokens, without their secrets
      tags: [access]
      x-role: admin
      responses:
        "200": {$ref: "#/components/responses/Tokens"}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createToken
      summary: Create a token
      tags: [access]
      x-role: admin
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/TokenRequest"}}}}
      responses:
        "201": {description: "The token, with its secret", content: {application/json: {schema: {$ref: "#/components/schemas/Token"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/tokens/{token}:
    delete:
      operationId: revokeToken
      summary: Revoke one token, or all that have a name
      description: The answer takes a second. By then no replica accepts them, or their sessions.
      tags: [access]
      x-role: admin
      parameters:
        - {name: token, in: path, required: true, schema: {type: string}, description: A token's id or name.}
      responses:
        "200": {$ref: "#/components/responses/Tokens"}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/mail/mailboxes:
    get:
      operationId: listMailboxes
      summary: List a user's live mailboxes
      tags: [mail]
      x-role: admin
      parameters:
        - {name: user, in: query, required: true, schema: {type: string}}
      responses:
        "200": {description: The mailboxes, content: {application/json: {schema: {$ref: "#/components/schemas/Mailboxes"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/mail/messages:
    get:
      operationId: listMessages
      summary: List a mailbox's messages, lowest UID first
      tags: [mail]
      x-role: admin
      parameters:
        - {name: user, in: query, required: true, schema: {type: string}}
        - {name: mailbox, in: query, required: true, schema: {type: string}}
        - $ref: "#/components/parameters/PageSize"
        - $ref: "#/components/parameters/PageToken"
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/Messages"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/mail/delete-mailbox:
    post:
      operationId: deleteMailbox
      summary: Delete a mailbox and its children, restorably
      tags: [mail]
      x-role: admin
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/MailMailbox"}}}}
      responses:
        "200": {description: The deletion, content: {application/json: {schema: {$ref: "#/components/schemas/Deletion"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/mail/delete-messages:
    post:
      operationId: deleteMessages
      summary: Delete messages, restorably, as one deletion each
      tags: [mail]
      x-role: admin
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/MailMessages"}}}}
      responses:
        "200": {description: The deletions, content: {application/json: {schema: {$ref: "#/components/schemas/Deletions"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/mail/delete-user:
    post:
      operationId: deleteUser
      summary: Delete a user's mailboxes and rights, restorably
      tags: [mail]
      x-role: admin
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/MailUser"}}}}
      responses:
        "200": {description: The deletion, content: {application/json: {schema: {$ref: "#/components/schemas/Deletion"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/mail/erase-user:
    post:
      operationId: eraseUser
      summary: Purge a user's mail now, and blank their names in the ledger
      tags: [mail]
      x-role: admin
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/MailUser"}}}}
      responses:
        "202": {description: The erasure has begun, content: {application/json: {schema: {$ref: "#/components/schemas/Erasure"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/mail/check:
    post:
      operationId: checkMail
      summary: Count dangling rows and damaged mail, and change nothing
      tags: [mail]
      x-role: admin
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/MailCheckRequest"}}}}
      responses:
        "200":
          description: The report
          content:
            application/json: {schema: {$ref: "#/components/schemas/MailCheck"}}
            application/jsonl: &lines
              schema:
                type: string
                description: "If Accept asks for it: lines of {progress}, and a last one of {report} or {error}."
        default: {$ref: "#/components/responses/Error"}
  /api/v1/mail/sweep:
    post:
      operationId: sweepMail
      summary: Record dangling rows as deletions, to be purged at their deadline
      tags: [mail]
      x-role: admin
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/SweepRequest"}}}}
      responses:
        "200":
          description: The report
          content:
            application/json: {schema: {$ref: "#/components/schemas/Sweep"}}
            application/jsonl: *lines
        default: {$ref: "#/components/responses/Error"}
  /api/v1/mail/gc:
    post:
      operationId: collectBlobs
      summary: Remove the blobs that nothing refers to
      tags: [mail]
      x-role: admin
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/CollectRequest"}}}}
      responses:
        "200":
          description: The report
          content:
            application/json: {schema: {$ref: "#/components/schemas/Collection"}}
            application/jsonl: *lines
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: "A token from `reprieve token create`, or a JWT from the identity provider."}

  parameters:
    ID: {name: id, in: path, required: true, schema: {type: string}, description: "A deletion's id, in any case. A name is refused with the ids that it could mean."}
    IfMatch: {name: If-Match, in: header, schema: {type: string}, description: "The deletion's ETag. If it has changed since, the answer is 412."}
    Namespace: {name: namespace, in: path, required: true, schema: {type: string}, description: "Its levels, parted by %1F."}
    Table: {name: table, in: path, required: true, schema: {type: string}}
    EntityTypes: {name: entity_type, in: query, schema: {type: array, items: {type: string, example: table}}}
    Since: {name: since, in: query, schema: {type: string, example: 15m}, description: "A time, in UTC unless it has a zone, or a duration before now. Included."}
    Until: {name: until, in: query, schema: {type: string, example: "2126-03-01T14:30:00Z"}, description: "As since. A day alone is its start, or its end if since is the same day."}
    PageSize: {name: page_size, in: query, schema: {type: integer, minimum: 1, default: 100}, description: "A page holds at most 1,000."}
    PageToken: {name: page_token, in: query, schema: {type: string}, description: The last page's next_page_token.}

  requestBodies:
    Reason: {content: {application/json: {schema: {$ref: "#/components/schemas/Reason"}}}}

  responses:
    Deletion:
      description: The deletion as it now is
      headers:
        ETag: {required: true, schema: {type: string}, description: "The revision, in quotes."}
      content: {application/json: {schema: {$ref: "#/components/schemas/Deletion"}}}
    Status: {description: The ledger at a glance, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
    Policy: {description: The policy now in force, content: {application/json: {schema: {$ref: "#/components/schemas/Policy"}}}}
    Entry: {description: The table or view, content: {application/json: {schema: {$ref: "#/components/schemas/Entry"}}}}
    Tokens: {description: "The tokens, oldest first", content: {application/json: {schema: {$ref: "#/components/schemas/Tokens"}}}}
    Error:
      description: |
        400 bad input, 401 no valid token, 403 not allowed, 404 unknown, 409 something else must change first, 410 too late,
        412 stale If-Match, 413 body over 32 MiB, 503 a backend is down and nothing changed, 504 the change may or may not have been made.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}

  schemas:
    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [message, type, code]
          properties: {message: {type: string}, type: {type: string}, code: {type: integer}}
    Time: {type: string, format: date-time}
    Duration: {type: string, example: 14d, description: "Such as 90s, 36h or 14d."}
    Count: {type: integer, format: int64}
    Texts: {type: array, items: {type: string}}
    OptionalText: {type: string, nullable: true}
    State: {type: string, enum: [DELETED, PURGING, RESTORED, PURGED]}
    EventType:
      type: string
      enum: [DELETED, HIDDEN, RESTORE_STARTED, UNDO_STARTED, RESTORE_ABANDONED, RESTORED, NAME_RELEASED, NAME_YIELDED, HELD, UNHELD,
        EXTENDED, PURGE_STARTED, CLEANUP_FAILED, RETRIED, PURGED, FILES_ORDERED, ERASED, NAMESPACE_HELD, NAMESPACE_UNHELD]
    Role: {type: string, enum: [reader, writer, admin, none]}

    Deletion:
      type: object
      description: Only getDeletion gives facts, and the owner, tags, columns and versions of an active deletion of a table or a view.
      required: [deletion_id, entity_type, entity_id, entity_version, parent_id, namespace, name, state, pending, revision, active_name_key,
        deleted_at, retention_expires_at, deleted_by, request_id, correlation_id, hold_reason, purge_requested, purge_files, files_ordered,
        cleanup_status, purge_job_id, last_error]
      properties:
        deletion_id: {type: string}
        entity_type: {type: string}
        entity_id: {type: string}
        entity_version: {$ref: "#/components/schemas/Count"}
        parent_id: {$ref: "#/components/schemas/OptionalText"}
        namespace: {$ref: "#/components/schemas/Texts"}
        name: {type: string}
        rows: {type: integer, format: int64, description: "A table's rows when it was dropped, if its writer counted them."}
        bytes: {type: integer, format: int64, description: "The size of its data and delete files then, if its writer counted it."}
        refused_creates:
          type: object
          description: The creates and renames that its reserved name has refused.
          properties: {count: {$ref: "#/components/schemas/Count"}, last_at: {$ref: "#/components/schemas/Time"}, last_by: {type: string}}
        summary:
          type: object
          description: What a person knows deleted mail by. Lists and getDeletion give it while the deletion is active.
          properties:
            subject: {type: string}
            from: {type: string}
            date: {$ref: "#/components/schemas/Time"}
            size: {$ref: "#/components/schemas/Count"}
            mailbox: {type: string}
            subjects: {$ref: "#/components/schemas/Texts"}
        state: {$ref: "#/components/schemas/State"}
        pending: {type: string, nullable: true, enum: [HIDE, RESTORE, null], description: "A step that is under way, and bars other changes."}
        revision: {$ref: "#/components/schemas/Count"}
        active_name_key: {type: string, nullable: true, description: Set while the name is reserved.}
        deleted_at: {$ref: "#/components/schemas/Time"}
        retention_expires_at: {$ref: "#/components/schemas/Time"}
        deleted_by: {type: string}
        request_id: {type: string}
        correlation_id: {$ref: "#/components/schemas/OptionalText"}
        hold_reason: {type: string, nullable: true, description: Set while the deletion has a hold of its own.}
        held_by: {$ref: "#/components/schemas/Hold"}
        already_purging: {$ref: "#/components/schemas/AlreadyPurging"}
        purge_requested: {type: boolean, description: What the drop asked for.}
        purge_files: {type: boolean, description: Whether the purge removes the files.}
        files_ordered: {type: boolean, description: Whether an admin chose purge_files.}
        cleanup_status: {type: string, nullable: true, enum: [PENDING, RUNNING, FAILED, SUCCEEDED, null]}
        purge_job_id: {$ref: "#/components/schemas/OptionalText"}
        last_error: {$ref: "#/components/schemas/OptionalText"}
        purge_started_at: {$ref: "#/components/schemas/Time"}
        ended_at: {$ref: "#/components/schemas/Time"}
        receipt: {$ref: "#/components/schemas/Receipt"}
        restoration:
          type: object
          required: [namespace, name]
          properties:
            namespace: {$ref: "#/components/schemas/Texts"}
            name: {type: string}
            replaced: {type: string, description: The deletion of what had the name.}
            forced: {type: boolean}
            recovered_files: {type: integer, format: int64, description: "The files that a client had deleted, and that the restore brought back."}
            note: {type: string}
            ended_hold: {type: string, description: The reason of the hold that the restore ended.}
            holds_passed_on: {type: integer, description: How many deletions inside got a hold of their own in its place.}
        follows: {type: string, description: The earlier deletion whose kept files this one purges.}
        followed_by: {type: string}
        erased: {type: boolean, description: "The names are blanked, or will be when the deletion ends."}
        facts:
          type: array
          items: {type: object, required: [label, value], properties: {label: {type: string}, value: {type: string}}}
        owner: {$ref: "#/components/schemas/OptionalText"}
        tags: {$ref: "#/components/schemas/Texts"}
        columns: {$ref: "#/components/schemas/Columns"}
        versions: {$ref: "#/components/schemas/Versions"}
    Hold:
      type: object
      description: A hold on a namespace or a mail user has a hold_id, and one on a deletion a deletion_id. Each covers all that is inside.
      required: [entity_type, namespace, reason]
      properties:
        hold_id: {type: string}
        deletion_id: {type: string}
        entity_type: {type: string}
        namespace: {$ref: "#/components/schemas/Texts"}
        name: {type: string}
        reason: {type: string}
        placed_at: {$ref: "#/components/schemas/Time"}
        placed_by: {type: string}
    Holds:
      type: object
      required: [holds]
      properties:
        holds: {type: array, items: {$ref: "#/components/schemas/Hold"}}
        already_purging: {$ref: "#/components/schemas/AlreadyPurging"}
    AlreadyPurging:
      type: array
      items: {type: string}
      description: "Only in the answer to a hold: the deletions inside whose purges had begun, and go on."
    HoldRequest:
      type: object
      required: [namespace]
      properties:
        namespace: {type: string, description: "With dots, or a mail user."}
        reason: {type: string, description: "Needed to place a hold. It stays in the audit trail for good, so name nobody."}
    Deletions:
      type: object
      required: [deletions, next_page_token]
      properties:
        deletions: {type: array, items: {$ref: "#/components/schemas/Deletion"}}
        next_page_token: {$ref: "#/components/schemas/OptionalText"}
        suggestions:
          type: array
          items: {type: object, properties: {filter: {type: string, enum: [name, namespace, deleted_by]}, value: {type: string}}}
    PlanRequest:
      type: object
      description: It has either deletion_ids or filter, and picks at most 100,000 deletions.
      properties:
        deletion_ids: {$ref: "#/components/schemas/Texts"}
        filter: {type: object, additionalProperties: {$ref: "#/components/schemas/Texts"}, description: "The parameters of listDeletions, without loose and those of pages."}
        pick: {type: string, enum: [newest, oldest]}
        into: {type: string, description: "A namespace, with dots, or a mail user."}
        as: {type: string, description: For one deletion.}
        only: {type: string, description: For one deletion.}
        force: {type: boolean}
        replace: {type: boolean}
        skip_data_check: {type: boolean, description: Do not look for missing files or mail. Each restore still does.}
    RestorePlan:
      type: object
      required: [steps]
      properties:
        steps:
          type: array
          items:
            type: object
            required: [deletion, outcome]
            properties:
              deletion: {$ref: "#/components/schemas/Deletion"}
              outcome: {type: string, enum: [planned, unchanged, skipped, failed], description: Here failed means that it would fail.}
              note: {type: string}
              ambiguous: {type: boolean, description: It is skipped as one of several deletions of its name.}
              name_taken: {type: boolean}
              incomplete: {type: boolean, description: Some of its data is missing.}
              after: {type: string, description: The deletion to restore first.}
              request: {$ref: "#/components/schemas/RestoreRequest"}
              to:
                type: object
                description: Where a table, a view or a namespace would come back.
                properties:
                  namespace: {$ref: "#/components/schemas/Texts"}
                  name: {type: string}
              replaces:
                type: object
                description: What is live under the name, and would be dropped.
                properties:
                  entity_type: {type: string}
                  entity_id: {type: string}
                  namespace: {$ref: "#/components/schemas/Texts"}
                  name: {type: string}
                  rows: {$ref: "#/components/schemas/Count"}
                  bytes: {$ref: "#/components/schemas/Count"}
    Amounts:
      type: object
      description: Dropped tables, those of them whose size is not known, and bytes by what holds them.
      required: [deletions, unmeasured, deletion_bytes, kept_bytes, safety_copy_bytes]
      properties:
        namespace: {$ref: "#/components/schemas/Texts"}
        day: {type: string, format: date, description: In UTC.}
        deletions: {$ref: "#/components/schemas/Count"}
        unmeasured: {$ref: "#/components/schemas/Count"}
        deletion_bytes: {$ref: "#/components/schemas/Count"}
        kept_bytes: {$ref: "#/components/schemas/Count"}
        safety_copy_bytes: {$ref: "#/components/schemas/Count"}
    Usage:
      type: object
      description: What is held is freed on no day while holds last, and what is indefinite only if an admin orders it.
      required: [total, namespaces, days, held, indefinite]
      properties:
        total: {$ref: "#/components/schemas/Amounts"}
        namespaces: {type: array, items: {$ref: "#/components/schemas/Amounts"}}
        days: {type: array, items: {$ref: "#/components/schemas/Amounts"}}
        held: {$ref: "#/components/schemas/Amounts"}
        indefinite: {$ref: "#/components/schemas/Amounts"}
    Operation: {type: string, enum: [create, register, commit, replace, properties, rename, drop, restore, rewind, owner, tags, grant, revoke]}
    RowCount: {type: integer, format: int64, nullable: true, description: "As the table's writer counted them. Null if it did not, and for all but tables."}
    Change:
      type: object
      required: [change_id, changed_at, actor, request_id, entity_type, entity_id, entity_version, namespace, name, operation, summary,
        destructive, rows_before, rows_after]
      properties:
        change_id: {type: string}
        changed_at: {$ref: "#/components/schemas/Time"}
        actor: {type: string}
        request_id: {type: string}
        entity_type: {type: string, enum: [table, view, namespace, grant]}
        entity_id: {type: string}
        entity_version: {$ref: "#/components/schemas/Count"}
        namespace: {$ref: "#/components/schemas/Texts"}
        name: {type: string, description: "With namespace, where the change left the entity."}
        operation: {$ref: "#/components/schemas/Operation"}
        summary: {type: string, example: "overwrite: 1,204,331 → 0 rows"}
        destructive: {type: boolean, description: It took something away.}
        rows_before: {$ref: "#/components/schemas/RowCount"}
        rows_after: {$ref: "#/components/schemas/RowCount"}
        metadata_location: {type: string, description: Set if it gave the entity a new metadata file.}
        deletion_id: {type: string, description: Set if it dropped the entity.}
        window_ends_at: {type: string, format: date-time, description: "Until when it can be undone, without a hold. Absent once its window has been closed."}
    Changes:
      type: object
      required: [changes, next_page_token]
      properties:
        changes: {type: array, items: {$ref: "#/components/schemas/Change"}}
        next_page_token: {$ref: "#/components/schemas/OptionalText"}
    TableName:
      type: object
      required: [name]
      properties:
        namespace: {type: array, nullable: true, items: {type: string}}
        name: {type: string}
    RewindRequest:
      type: object
      description: It has either to or before.
      required: [namespace]
      properties:
        namespace: {$ref: "#/components/schemas/Texts"}
        name: {type: string, description: "A table or a view. Without it, the namespace goes back with all that is in it."}
        to: {type: string, example: yesterday 17:00, description: "A time, in UTC unless it has a zone, or a duration before now."}
        before: {type: string, description: The id of a change.}
        as: {$ref: "#/components/schemas/TableName"}
        dry_run: {type: boolean}
        plan_token: {type: string, description: "That of a dry run, whose exact time goes in to. No other plan is then carried out."}
    RewindPlan:
      type: object
      required: [to, steps, plan_token, applied]
      properties:
        to: {$ref: "#/components/schemas/Time"}
        plan_token: {type: string}
        applied: {type: boolean, description: "False for a dry run, and if there was nothing to do."}
        steps:
          type: array
          items:
            type: object
            required: [entity_type, entity_id, entity_version, namespace, name, action, summary, rows_now, rows_after, columns_now, columns_after,
              undone, undone_count, authors, notes]
            properties:
              entity_type: {type: string, enum: [table, view, namespace]}
              entity_id: {type: string}
              entity_version: {$ref: "#/components/schemas/Count"}
              namespace: {$ref: "#/components/schemas/Texts"}
              name: {type: string}
              action: {type: string, enum: [rewind, restore, drop, create, leave_out]}
              summary: {type: string, description: "What changes, or why it is left out."}
              becomes: {$ref: "#/components/schemas/TableName"}
              rows_now: {$ref: "#/components/schemas/RowCount"}
              rows_after: {$ref: "#/components/schemas/RowCount"}
              columns_now: {$ref: "#/components/schemas/Texts"}
              columns_after: {$ref: "#/components/schemas/Texts"}
              recovered_files: {type: integer, format: int64, description: "The files that a client has deleted, and that the rewind brings back."}
              undone: {type: array, items: {$ref: "#/components/schemas/Change"}, description: "The latest 20 of undone_count, newest first."}
              undone_count: {$ref: "#/components/schemas/Count"}
              authors: {$ref: "#/components/schemas/Texts"}
              notes: {$ref: "#/components/schemas/Texts"}
    Events:
      type: object
      required: [events, next_page_token]
      properties:
        events:
          type: array
          items:
            type: object
            required: [event_id, deletion_id, revision, event_type, entity_type, prior_state, new_state, actor, request_id, correlation_id, reason, occurred_at]
            properties:
              event_id: {type: string}
              deletion_id: {type: string}
              revision: {$ref: "#/components/schemas/Count"}
              event_type: {$ref: "#/components/schemas/EventType"}
              namespace: {$ref: "#/components/schemas/Texts"}
              name: {type: string, description: "With namespace, where the entity was. Only listEvents gives them, and not after an erasure."}
              entity_type: {type: string}
              prior_state: {type: string, nullable: true, enum: [DELETED, PURGING, RESTORED, PURGED, null]}
              new_state:
                type: string
                enum: [DELETED, PURGING, RESTORED, PURGED, HELD, UNHELD]
                description: The last two are only for NAMESPACE_HELD and NAMESPACE_UNHELD, whose deletion_id is the id of the hold.
              actor: {type: string}
              request_id: {$ref: "#/components/schemas/OptionalText"}
              correlation_id: {$ref: "#/components/schemas/OptionalText"}
              reason: {$ref: "#/components/schemas/OptionalText"}
              occurred_at: {$ref: "#/components/schemas/Time"}
        next_page_token: {$ref: "#/components/schemas/OptionalText"}
    RepairRequest:
      type: object
      required: [namespace]
      properties: &target
        namespace: {$ref: "#/components/schemas/Texts"}
        name: {type: string, description: "Without it, every table in the namespace or nested in it."}
        dry_run: {type: boolean}
    Repair:
      type: object
      required: [tables_checked, tables, dry_run]
      properties:
        tables_checked: {$ref: "#/components/schemas/Count"}
        dry_run: {type: boolean}
        tables:
          type: array
          items:
            type: object
            required: [namespace, name, recovered_files, missing_count, missing, unchecked]
            properties:
              namespace: {$ref: "#/components/schemas/Texts"}
              name: {type: string}
              recovered_files: {type: integer, format: int64, description: "The files that came back, or in a dry run would."}
              missing_count: {type: integer, format: int64, description: The files that cannot.}
              missing: {$ref: "#/components/schemas/Texts"}
              unchecked: {type: integer, format: int64, description: "The files that are encrypted, behind a symlink or outside every root."}
              error: {type: string, description: Why the repair could not finish.}
    VacuumRequest:
      type: object
      required: [namespace]
      properties:
        <<: *target
        now: {type: boolean, description: "First end the window of every commit so far, for good."}
    Vacuums:
      type: object
      required: [tables]
      properties:
        tables:
          type: array
          items:
            type: object
            required: [namespace, name]
            properties:
              namespace: {$ref: "#/components/schemas/Texts"}
              name: {type: string}
              skipped: {type: string, description: Why the table was left alone.}
              plan: {$ref: "#/components/schemas/Receipt"}
              deletion: {$ref: "#/components/schemas/Deletion"}
    RemovedFiles:
      type: object
      required: [files, next_page_token]
      properties:
        files:
          type: array
          items:
            type: object
            required: [location, what, bytes]
            properties: {location: {type: string}, what: {type: string}, bytes: {$ref: "#/components/schemas/Count"}}
        next_page_token: {$ref: "#/components/schemas/OptionalText"}
    Receipt:
      type: object
      description: Final once the state is PURGED, and progress until then.
      required: [removed, kept, notes]
      properties: &receipt
        lower_bound: {type: boolean, description: "More files may have been removed than are counted: the purge is running, or was interrupted."}
        removed:
          type: array
          items:
            type: object
            required: [what, unit, count, bytes]
            properties: &tally
              what: {type: string}
              unit: {type: string, enum: [files, rows, items, blobs, copies, versions]}
              count: {$ref: "#/components/schemas/Count"}
              bytes: {$ref: "#/components/schemas/Count"}
        kept:
          type: array
          items:
            type: object
            required: [what, unit, count, bytes, reason]
            properties:
              <<: *tally
              reason: {type: string}
              examples: {$ref: "#/components/schemas/Texts"}
        notes: {$ref: "#/components/schemas/Texts"}
        expected: {type: integer, format: int64, description: How many items a running purge expects to remove.}
    Recoverability:
      type: object
      required: [recoverable]
      properties: {recoverable: {type: boolean}, reason: {type: string}}
    RestoreRequest:
      type: object
      properties:
        name: {type: string}
        namespace: {$ref: "#/components/schemas/Texts"}
        force: {type: boolean, description: Restore even if files are missing.}
        replace: {type: boolean, description: "Drop whatever has the name, restorably and in the same transaction."}
        replace_only: {type: string, description: "With replace, refuse to drop any live entity but the one with this entity_id. A plan's requests have it."}
        only: {type: string, description: "Of loose rows, rescue the messages with this text in their subject, sender or id."}
    PurgeRequest:
      type: object
      properties:
        files: {type: boolean, description: "Remove a table's files, or keep them. The default was fixed at the drop."}
        reason: {type: string}
    Reason:
      type: object
      properties: {reason: {type: string, description: "Up to 2,000 bytes."}}
    Extension:
      type: object
      description: Takes either until or by.
      properties:
        until: {$ref: "#/components/schemas/Time"}
        by: {$ref: "#/components/schemas/Duration"}
        reason: {type: string}

    Status:
      type: object
      required: [now, paused, deletions, backlog, dead_letters, problems]
      properties:
        now: {$ref: "#/components/schemas/Time"}
        paused: {type: boolean}
        pause:
          type: object
          required: [paused_at, paused_by, reason]
          properties: {paused_at: {$ref: "#/components/schemas/Time"}, paused_by: {type: string}, reason: {type: string}}
        deletions: {type: object, additionalProperties: {$ref: "#/components/schemas/Count"}, description: By state.}
        backlog: {type: integer, format: int64, description: Purges that are due or running.}
        oldest_overdue: {$ref: "#/components/schemas/Time"}
        dead_letters: {$ref: "#/components/schemas/Count"}
        protection:
          type: array
          description: For each root of table files, whether a client's deletes there can be undone.
          items:
            type: object
            required: [root, protected, by, files_without_copy]
            properties:
              root: {type: string}
              protected: {type: boolean}
              by: {type: string, example: safety copies, description: "What protects it, or would."}
              reason: {type: string, description: Why it is not protected.}
              remedy: {type: string, description: The step that would protect it.}
              files_without_copy: {$ref: "#/components/schemas/Count"}
        safeguards:
          type: array
          description: What keeps the deletions that clients make on their own, such as the extension for James.
          items:
            type: object
            required: [name, label, active, message]
            properties: {name: {type: string, example: james_extension}, label: {type: string}, active: {type: boolean}, message: {type: string}}
        problems:
          type: array
          description: What is wrong now, as the replica that answers sees it.
          items:
            type: object
            required: [part, message]
            properties: {part: {type: string, example: storage}, message: {type: string}, since: {$ref: "#/components/schemas/Time"}}
    Check:
      type: object
      required: [findings, deletions, kept]
      properties:
        findings:
          type: array
          items: {type: object, required: [problem, subject], properties: {problem: {type: string}, subject: {type: string}}}
        warnings:
          type: array
          description: Tables that the database has whole, but whose files cannot be read.
          items: {type: object, required: [problem, subject], properties: {problem: {type: string}, subject: {type: string}}}
        deletions: {$ref: "#/components/schemas/Count"}
        kept:
          type: object
          description: The files that finished purges have kept.
          required: [deletions, files, bytes]
          properties:
            deletions: {$ref: "#/components/schemas/Count"}
            files: {$ref: "#/components/schemas/Count"}
            bytes: {$ref: "#/components/schemas/Count"}
    ReconcileRequest:
      type: object
      properties:
        dry_run: {type: boolean}
        only: {type: array, items: {type: string}, description: "Take only these metadata files, such as those that a dry run showed."}
    Reconciliation:
      type: object
      required: [dry_run, differences]
      properties:
        dry_run: {type: boolean}
        differences:
          type: array
          items:
            type: object
            required: [found, entity_type, namespace, name, metadata_locations, written_at, outcome]
            properties:
              found: {type: string, enum: [newer_version, unknown_table]}
              entity_type: {type: string}
              namespace: {$ref: "#/components/schemas/Texts"}
              name: {type: string, description: "For an unknown table, the name that it gets. Empty if its folder tells none."}
              current_metadata_location: {type: string}
              metadata_locations: {type: array, items: {type: string}, description: Several if they have one version.}
              written_at: {$ref: "#/components/schemas/Time"}
              outcome: {type: string, enum: [planned, taken, skipped, failed]}
              note: {type: string}
    DeadLetters:
      type: object
      required: [dead_letters]
      properties:
        dead_letters:
          type: array
          items:
            type: object
            required: [delivery_id, listener, deletion_id, revision, attempt, failures, last_error]
            properties:
              delivery_id: {type: string}
              listener: {type: string}
              deletion_id: {type: string}
              revision: {$ref: "#/components/schemas/Count"}
              attempt: {$ref: "#/components/schemas/Count"}
              failures: {$ref: "#/components/schemas/Count"}
              last_error: {type: string}
    Retried:
      type: object
      required: [deletion_ids]
      properties: {deletion_ids: {$ref: "#/components/schemas/Texts"}}

    Policy:
      type: object
      required: [defaults, rules]
      properties: &policy
        defaults:
          type: object
          required: [retention, names, purge_files, client_gc]
          properties: &terms
            retention: {$ref: "#/components/schemas/Duration"}
            names: {type: string, enum: [reserve, yield]}
            purge_files: {type: string, enum: [requested, always]}
            client_gc: {type: string, enum: [allow, deny]}
            renamed_retention: {type: string, enum: [keep, waive]}
            protect: {type: string, enum: ["on", "off"], description: "Whether a drop, a rename and a replace are refused, whoever asks."}
            safety_copies: {type: string, enum: ["on", "off"]}
            expire_snapshots: {type: string, example: 7d, description: "The age at which the server expires a table's snapshots, or off."}
        rules: {type: array, items: {$ref: "#/components/schemas/Rule"}, description: A later one wins.}
    Rule:
      type: object
      properties:
        namespace: {type: string, description: "A pattern, in which * is any text and ? one character. Left out, it is *; empty, it is refused."}
        name: {type: string, description: A pattern.}
        entity_type: {type: string}
        <<: *terms
    RuleReport:
      type: object
      required: [defaults, rules, rule, replaced, matches, warnings]
      properties:
        <<: *policy
        rule: {$ref: "#/components/schemas/Rule"}
        replaced: {type: array, items: {$ref: "#/components/schemas/Rule"}}
        matches: {type: object, additionalProperties: {$ref: "#/components/schemas/Count"}, description: "The live entities that it matches, by type."}
        warnings: {$ref: "#/components/schemas/Texts"}
    Explanation:
      type: object
      required: [entity_type, namespace, name, terms, rules]
      properties:
        entity_type: {type: string}
        namespace: {$ref: "#/components/schemas/Texts"}
        name: {type: string}
        terms: {type: object, properties: *terms}
        rules: {type: object, additionalProperties: {$ref: "#/components/schemas/Rule"}, description: "By term, where that is not the default."}
        retention_floor: {$ref: "#/components/schemas/Duration"}

    Entry:
      type: object
      required: [namespace, name, entity_type, entity_id, entity_version, uuid, metadata_location, owns_files, owner, tags, columns, versions]
      properties:
        namespace: {$ref: "#/components/schemas/Texts"}
        name: {type: string}
        entity_type: {type: string, enum: [table, view]}
        entity_id: {type: string}
        entity_version: {$ref: "#/components/schemas/Count"}
        uuid: {type: string}
        metadata_location: {type: string}
        owns_files: {type: boolean, description: False for a registered table that has not been adopted.}
        as_registered: {type: boolean, description: True for a registered table that has been neither changed nor adopted here.}
        owner: {$ref: "#/components/schemas/OptionalText"}
        tags: {$ref: "#/components/schemas/Texts"}
        columns: {$ref: "#/components/schemas/Columns"}
        versions: {$ref: "#/components/schemas/Versions"}
    Columns:
      type: array
      items:
        type: object
        required: [id, name, type, required]
        properties: {id: {type: integer}, name: {type: string}, type: {type: string}, required: {type: boolean}, doc: {type: string}}
    Versions:
      type: array
      description: The latest few, newest first.
      items:
        type: object
        required: [version, metadata_location, committed_at]
        properties:
          version: {$ref: "#/components/schemas/Count"}
          metadata_location: {type: string}
          committed_at: {$ref: "#/components/schemas/Time"}
    Labels:
      type: object
      properties:
        owner: {type: string, description: Empty removes the owner.}
        add_tags: {$ref: "#/components/schemas/Texts"}
        remove_tags: {$ref: "#/components/schemas/Texts"}

    Principal:
      type: object
      required: [name, role]
      properties:
        name: {type: string}
        role: {$ref: "#/components/schemas/Role"}
        subject: {type: string, description: "As the identity provider gives it, like the groups."}
        groups: {$ref: "#/components/schemas/Texts"}
        grants: {type: array, items: {$ref: "#/components/schemas/Grant"}}
    GrantRole: {type: string, enum: [reader, writer, admin]}
    GrantRequest:
      type: object
      required: [who, namespace]
      properties:
        who: {type: string, description: "A token's name, subject:SUBJECT or group:GROUP."}
        role: {$ref: "#/components/schemas/GrantRole"}
        namespace: {type: string, description: With dots. It need not exist yet.}
        name: {type: string, description: "Only the tables and views that match this pattern. * is any text and ? one character."}
    Grant:
      type: object
      description: Only the answer to a change has warnings, and the role that it replaced.
      required: [who, role, namespace, name, granted_at, granted_by]
      properties:
        who: {type: string, example: "token:etl"}
        role: {$ref: "#/components/schemas/GrantRole"}
        namespace: {$ref: "#/components/schemas/Texts"}
        name: {type: string, description: "* for the whole namespace."}
        granted_at: {$ref: "#/components/schemas/Time"}
        granted_by: {type: string}
        replaced_role: {$ref: "#/components/schemas/GrantRole"}
        warnings: {$ref: "#/components/schemas/Texts"}
    Grants:
      type: object
      required: [grants]
      properties: {grants: {type: array, items: {$ref: "#/components/schemas/Grant"}}}
    TokenRequest:
      type: object
      required: [name, role]
      properties:
        name: {type: string, description: "Up to 64 ASCII letters, digits and . _ @ -"}
        role: {$ref: "#/components/schemas/Role"}
        expires_in: {$ref: "#/components/schemas/Duration"}
    Token:
      type: object
      required: [token_id, name, role, created_at, created_by]
      properties:
        token_id: {type: string}
        name: {type: string}
        role: {$ref: "#/components/schemas/Role"}
        created_at: {$ref: "#/components/schemas/Time"}
        created_by: {type: string}
        expires_at: {$ref: "#/components/schemas/Time"}
        revoked_at: {$ref: "#/components/schemas/Time"}
        revoked_by: {type: string}
        token: {type: string, description: "The secret, which only createToken gives."}
    Tokens:
      type: object
      required: [tokens]
      properties: {tokens: {type: array, items: {$ref: "#/components/schemas/Token"}}}

    MailUser:
      type: object
      required: [user]
      properties: {user: {type: string}}
    MailMailbox:
      type: object
      required: [user, mailbox]
      properties: {user: {type: string}, mailbox: {type: string}}
    MailMessages:
      type: object
      required: [user, mailbox, uids]
      properties: {user: {type: string}, mailbox: {type: string}, uids: {type: array, items: {$ref: "#/components/schemas/Count"}}}
    Mailboxes:
      type: object
      required: [mailboxes]
      properties:
        mailboxes:
          type: array
          items:
            type: object
            required: [mailbox_id, name, uid_validity, messages, unseen]
            properties:
              mailbox_id: {type: string}
              name: {type: string}
              uid_validity: {$ref: "#/components/schemas/Count"}
              messages: {$ref: "#/components/schemas/Count"}
              unseen: {$ref: "#/components/schemas/Count"}
    Messages:
      type: object
      required: [messages, next_page_token]
      properties:
        messages:
          type: array
          items:
            type: object
            required: [uid, message_id, size, flags]
            properties:
              uid: {$ref: "#/components/schemas/Count"}
              message_id: {type: string}
              date: {$ref: "#/components/schemas/Time"}
              size: {$ref: "#/components/schemas/Count"}
              flags: {$ref: "#/components/schemas/Texts"}
              subject: {type: string}
              from: {type: string}
        next_page_token: {$ref: "#/components/schemas/OptionalText"}
    Erasure:
      type: object
      required: [deletion, earlier, held]
      properties:
        deletion: {$ref: "#/components/schemas/Deletion"}
        earlier: {$ref: "#/components/schemas/Texts"}
        held: {type: array, items: {$ref: "#/components/schemas/Deletion"}, description: The deletions that a hold keeps from it.}
        unattributed: {type: array, items: {type: string}, description: The deletions in which a sweep has put messages of no known user.}
    MailCheckRequest:
      type: object
      properties:
        min_age: {$ref: "#/components/schemas/Duration"}
        keyspace: {type: string}
    SweepRequest:
      type: object
      properties: &sweepRequest
        min_age: {$ref: "#/components/schemas/Duration"}
        dry_run: {type: boolean}
    CollectRequest:
      type: object
      properties:
        <<: *sweepRequest
        generation: {$ref: "#/components/schemas/Duration"}
        james_stopped: {type: boolean}
        allow_missing: {$ref: "#/components/schemas/Count"}
        ignore_tables: {$ref: "#/components/schemas/Texts"}
    MailCheck:
      type: object
      required: [keyspace, min_age, dangling, damaged]
      properties: &mailCheck
        keyspace: {type: string}
        blob_store: {type: string, description: "Where contents were looked for, if they were."}
        min_age: {$ref: "#/components/schemas/Duration"}
        rows_scanned: {$ref: "#/components/schemas/Count"}
        live_mailboxes: {$ref: "#/components/schemas/Count"}
        live_messages: {$ref: "#/components/schemas/Count"}
        dangling:
          type: array
          items:
            type: object
            required: [table, rows, bytes]
            properties: {table: {type: string}, rows: {$ref: "#/components/schemas/Count"}, bytes: {$ref: "#/components/schemas/Count"}}
        dead_mailboxes: {$ref: "#/components/schemas/Count"}
        damaged:
          type: array
          items:
            type: object
            required: [problem, count, examples]
            properties:
              problem: {type: string}
              count: {$ref: "#/components/schemas/Count"}
              examples:
                type: array
                items:
                  type: object
                  properties:
                    user: {type: string}
                    mailbox: {type: string}
                    mailbox_id: {type: string}
                    uid: {$ref: "#/components/schemas/Count"}
                    message_id: {type: string}
                    missing: {type: string}
        too_young: {$ref: "#/components/schemas/Count"}
        retained: {$ref: "#/components/schemas/Count"}
        notes: {$ref: "#/components/schemas/Texts"}
    Sweep:
      type: object
      required: [keyspace, min_age, dangling, damaged, dry_run, deletions, deletion_ids]
      properties:
        <<: *mailCheck
        dry_run: {type: boolean}
        deletions: {$ref: "#/components/schemas/Count"}
        deletion_ids: {$ref: "#/components/schemas/Texts"}
    Collection:
      type: object
      required: [blob_store, dry_run, referenced, missing, removed, kept, notes]
      properties:
        blob_store: {type: string}
        dry_run: {type: boolean}
        referenced: {$ref: "#/components/schemas/Count"}
        missing: {$ref: "#/components/schemas/Count"}
        <<: *receipt
