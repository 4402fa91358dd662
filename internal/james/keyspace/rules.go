package keyspace

// An Owner is the kind of thing whose deletion takes a table's rows with it.
type Owner int

// The owners. Only the rows of the first three can dangle.
const (
	Mailbox Owner = iota + 1
	Message
	Attachment
	User  // the rows outlive the user's mailboxes
	Blob  // the rows are the blob store, which only a collection may touch
	Other // the rows have nothing to do with deleted mail
)

// A Reach says how the rows of one owner are found.
type Reach int

// The ways to an owner's rows. For all but the first, a row whose way in is
// lost can be found only by scanning its table.
const (
	ByKey    Reach = iota // the partition key is the owner's id
	ByPath                // the partition is that of the mailbox's user
	ByIndex               // the partitions are the messages that messageidtable lists
	ByACL                 // the partitions are the users that the mailbox's ACL names
	ByThread              // the partition is the thread that the message's index rows name
	ByLookup              // the partitions are listed in the message's row of the table Rule.Lookup
)

// A Role groups the tables that do one job in different releases.
type Role int

// The roles.
const (
	Side      Role = iota // none of the below
	Identity              // says that the mailbox exists
	Path                  // gives a mailbox its name
	Index                 // puts a message in a mailbox, and so keeps its content alive
	View                  // repeats something of one message under its mailbox
	ACL                   // says who may use a mailbox
	Content               // is the message or the attachment itself
	Reference             // keeps an attachment alive
	Quota                 // counts what a user stores
)

// A Rule says what the rows of one table belong to, and how they go.
type Rule struct {
	Table string
	// Key is the primary key: the partition columns, a semicolon, and the
	// clustering columns. It is empty for a table that is never read.
	Key   string
	Owner Owner
	// Column holds the owner's id. For an attachment that is its key, or its
	// own id where the column is text.
	Column string
	Reach  Reach
	Role   Role
	Lookup string
	// Needs lists the other columns that are read or written, as "name type".
	Needs []string
	// Blobs lists the columns that refer to blobs of the default bucket, and
	// Size the one that gives their bytes. A release may lack any of them.
	Blobs []string
	Size  string
}

var (
	indexNeeds   = []string{"modseq bigint", "flagseen boolean", "userflags set<text>"}
	messageNeeds = []string{"fullcontentoctets bigint", "headercontent text", "bodycontent text", "attachments list<frozen<attachments>>"}
	messageBlobs = []string{"headercontent", "bodycontent"}
	mailBlobs    = []string{"headerblobid", "bodyblobid"}
)

// rules covers every table of James 3.5 to 3.9. Within an owner they are in
// the order of removal: a table comes before the one through which it is
// reached, so that after a failure the rest can still be found (G6). Within a role,
// newer tables come later.
var rules = []Rule{
	{Table: "attachment", Key: "id;", Owner: Attachment, Column: "id", Role: Content, Size: "size"},
	{Table: "attachmentv2", Key: "idasuuid;", Owner: Attachment, Column: "idasuuid", Role: Content,
		Needs: []string{"blobid text", "size bigint"}, Blobs: []string{"blobid"}, Size: "size"},
	{Table: "attachmentowners", Key: "id;owner", Owner: Attachment, Column: "id", Role: Reference},
	{Table: "attachmentmessageid", Key: "attachmentidasuuid;messageid", Owner: Attachment, Column: "attachmentidasuuid", Role: Reference},

	{Table: "message_fast_view_projection", Key: "messageid;", Owner: Message, Column: "messageid"},
	{Table: "threadtable", Key: "username,mimemessageid;messageid", Owner: Message, Column: "messageid", Reach: ByLookup, Lookup: "threadlookuptable"},
	{Table: "threadlookuptable", Key: "messageid;", Owner: Message, Column: "messageid",
		Needs: []string{"username text", "mimemessageids frozen<set<text>>"}},
	{Table: "thread_2", Key: "username,mimemessageid;messageid", Owner: Message, Column: "messageid", Reach: ByLookup, Lookup: "thread_lookup_3"},
	{Table: "thread_lookup_3", Key: "threadid;messageid", Owner: Message, Column: "messageid", Reach: ByThread,
		Needs: []string{"username text", "mimemessageids frozen<set<int>>"}},
	{Table: "messagev2", Key: "messageid;", Owner: Message, Column: "messageid", Role: Content, Needs: messageNeeds, Blobs: messageBlobs, Size: "fullcontentoctets"},
	{Table: "messagev3", Key: "messageid;", Owner: Message, Column: "messageid", Role: Content, Needs: messageNeeds, Blobs: messageBlobs, Size: "fullcontentoctets"},

	{Table: "imapuidtable", Key: "messageid;mailboxid,uid", Owner: Mailbox, Column: "mailboxid", Reach: ByIndex, Role: Index,
		Needs: indexNeeds, Blobs: []string{"headercontent"}},
	{Table: "messageidtable", Key: "mailboxid;uid", Owner: Mailbox, Column: "mailboxid", Role: Index,
		Needs: append([]string{"messageid timeuuid"}, indexNeeds...), Blobs: []string{"headercontent"}},
	{Table: "firstunseen", Key: "mailboxid;uid", Owner: Mailbox, Column: "mailboxid", Role: View},
	{Table: "mailboxrecents", Key: "mailboxid;recent_mesage_uid", Owner: Mailbox, Column: "mailboxid", Role: View},
	{Table: "messagedeleted", Key: "mailboxid;uid", Owner: Mailbox, Column: "mailboxid", Role: View},
	{Table: "pop3metadata", Key: "mailboxid;messageid", Owner: Mailbox, Column: "mailboxid", Role: View},
	{Table: "email_query_view_sent_at", Key: "mailboxid;sentat,messageid", Owner: Mailbox, Column: "mailboxid", Role: View},
	{Table: "email_query_view_received_at", Key: "mailboxid;receivedat,messageid", Owner: Mailbox, Column: "mailboxid", Role: View},
	{Table: "email_query_view_date_lookup", Key: "mailboxid;messageid", Owner: Mailbox, Column: "mailboxid", Role: View},
	{Table: "applicableflag", Key: "mailboxid;", Owner: Mailbox, Column: "mailboxid", Needs: []string{"userflags set<text>"}},
	{Table: "annotation", Key: "mailboxid;key", Owner: Mailbox, Column: "mailboxid"},
	{Table: "mailboxcounters", Key: "mailboxid;", Owner: Mailbox, Column: "mailboxid", Needs: []string{"count counter", "unseen counter"}},
	{Table: "modseq", Key: "mailboxid;", Owner: Mailbox, Column: "mailboxid", Needs: []string{"nextmodseq bigint"}},
	{Table: "messagecounter", Key: "mailboxid;", Owner: Mailbox, Column: "mailboxid", Needs: []string{"nextuid bigint"}},
	{Table: "usermailboxacl", Key: "username;mailboxid", Owner: Mailbox, Column: "mailboxid", Reach: ByACL, Needs: []string{"rights text"}},
	{Table: "acl", Key: "id;", Owner: Mailbox, Column: "id", Role: ACL, Needs: []string{"acl text", "version bigint"}},
	{Table: "aclv2", Key: "id;key", Owner: Mailbox, Column: "id", Role: ACL, Needs: []string{"rights set<text>"}},
	// The event store also holds other aggregates. A mailbox's is its bare id.
	{Table: "eventstore", Key: "aggregateid;eventid", Owner: Mailbox, Column: "aggregateid", Needs: []string{"event text"}},
	{Table: "mailboxpath", Key: "namespaceanduser;mailboxname", Owner: Mailbox, Column: "mailboxid", Reach: ByPath, Role: Path,
		Needs: []string{"mailboxid timeuuid"}},
	{Table: "mailboxpathv2", Key: "namespace,user;mailboxname", Owner: Mailbox, Column: "mailboxid", Reach: ByPath, Role: Path,
		Needs: []string{"mailboxid timeuuid"}},
	{Table: "mailboxpathv3", Key: "namespace,user;mailboxname", Owner: Mailbox, Column: "mailboxid", Reach: ByPath, Role: Path,
		Needs: []string{"mailboxid timeuuid", "uidvalidity bigint"}},
	{Table: "mailbox", Key: "id;", Owner: Mailbox, Column: "id", Role: Identity,
		Needs: []string{"mailboxbase frozen<mailboxbase>", "name text", "uidvalidity bigint"}},

	// IMAP keeps a subscription when its mailbox goes (RFC 3501, 6.3.6).
	{Table: "subscription", Key: "user;mailbox", Owner: User, Column: "user"},
	// Counters are brought to zero and never deleted: a deleted one cannot be used again.
	{Table: "currentquota", Key: "quotaroot;", Owner: User, Column: "quotaroot", Role: Quota, Needs: []string{"messagecount counter", "storage counter"}},
	{Table: "quotacurrentvalue", Key: "identifier;quotacomponent,quotatype", Owner: User, Column: "identifier", Role: Quota,
		Needs: []string{"currentvalue counter"}},

	{Table: "blobs", Key: "id;position", Owner: Blob, Column: "id"},
	{Table: "blobparts", Key: "id;chunknumber", Owner: Blob, Column: "id"},
	{Table: "blob_cache", Key: "id;", Owner: Blob, Column: "id"},
	{Table: "blobsinbucket", Owner: Blob},
	{Table: "blobpartsinbucket", Owner: Blob},

	{Table: "enqueuedmailsv3", Owner: Other, Blobs: mailBlobs},
	{Table: "enqueuedmailsv4", Owner: Other, Blobs: mailBlobs},
	{Table: "mailrepositorycontent", Owner: Other, Blobs: mailBlobs},
	{Table: "mailrepositorycontentv2", Owner: Other, Blobs: mailBlobs},
	{Table: "schemaversion", Key: "key;value", Owner: Other},
	{Table: MarkTable, Owner: Other},
	{Table: NoteTable, Owner: Other},
	{Table: EventTable, Owner: Other},
	{Table: ExtensionTable, Owner: Other},
}

// unrelated lists the tables that no deletion of mail touches, and that refer
// to no blob of the default bucket.
var unrelated = []string{
	// Accounts and their settings.
	"user", "domains", "rrt", "mappings_sources", "droplist", "access_token", "custom_identity", "filters_projection",
	"push_subscription", "vacation", "vacation_notification_registry",
	"sieve", "sieve_active", "sieve_cluster_quota", "sieve_quota", "sieve_space",
	"maxquota", "domainmaxquota", "defaultmaxquota", "defaultmaxquota2", "quotalimit",
	// JMAP's change log and uploads, and the Deleted Messages Vault.
	"email_change", "mailbox_change", "uploads", "uploadsv2", "storageinformation", "deletedmessagemetadata", "userperbucket",
	// Queues, mail repositories, events and tasks.
	"browsestart", "contentstart", "deletedmailsv2", "mailrepositorycount", "mailrepositorykeys", "mailrepositoryurls",
	"event_dead_letters", "group_table", "taskexecutiondetailsprojection",
}

// required lists what every supported release has: one table of each group.
var required = [][]string{
	{"mailbox"}, {"mailboxpathv2", "mailboxpathv3"}, {"acl", "aclv2"}, {"usermailboxacl"},
	{"messageidtable"}, {"imapuidtable"}, {"messagev2", "messagev3"}, {"attachmentv2"},
	{"mailboxcounters"}, {"messagecounter"}, {"modseq"},
}

// MarkTable is the table that Reprieve adds to the keyspace. It holds the
// ledger's mark, by which a stale copy of the ledger knows to destroy nothing (G11),
// and the short leases under which counters are changed.
const MarkTable = "reprieve_mark"

// The tables that Reprieve's extension for James adds. See extension/james.
const (
	NoteTable      = "reprieve_note"      // what James has deleted, until Reprieve has adopted it
	EventTable     = "reprieve_event"     // what Reprieve has changed, until James has been told
	ExtensionTable = "reprieve_extension" // which of James's nodes have the extension loaded
)

// Own reports whether a table is Reprieve's or its extension's. Those can appear at any time.
func Own(table string) bool {
	return table == MarkTable || table == NoteTable || table == EventTable || table == ExtensionTable
}
