// Package james makes the mailboxes, messages and users of an Apache James
// server entity types of the ledger. It works on James's own keyspace while
// James runs.
package james
