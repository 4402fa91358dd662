package jamestest

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"
	"github.com/stretchr/testify/require"
)

// IMAP is one user's connection. Its methods fail the test on an error; Client
// is there for commands that may fail.
type IMAP struct {
	Client *imapclient.Client

	t testing.TB
}

// Login connects as a user, who need not exist yet. James creates the INBOX.
func (j *James) Login(user string) *IMAP {
	j.t.Helper()
	client, err := imapclient.DialInsecure(j.Addr, nil)
	require.NoError(j.t, err)
	j.t.Cleanup(func() { _ = client.Close() })
	// The client asks for capabilities in the background. Waiting keeps that from overlapping with a command.
	require.NotEmpty(j.t, client.Caps())
	require.NoError(j.t, client.Login(user, "any").Wait())
	require.NotEmpty(j.t, client.Caps())
	return &IMAP{Client: client, t: j.t}
}

// MIME returns a message with the text in its subject, its body and, encoded,
// each of its attachments.
func MIME(text string, attachments int) string {
	var b strings.Builder
	fmt.Fprintf(&b, "From: sender@example.org\r\nSubject: %s\r\nMessage-ID: <%x@example.org>\r\nMIME-Version: 1.0\r\n"+
		"Content-Type: multipart/mixed; boundary=part\r\n\r\n--part\r\nContent-Type: text/plain\r\n\r\nBody of %[1]s\r\n", text, text)
	for i := range attachments {
		fmt.Fprintf(&b, "--part\r\nContent-Type: application/octet-stream\r\nContent-Disposition: attachment; filename=part%d.bin\r\n"+
			"Content-Transfer-Encoding: base64\r\n\r\n%s\r\n", i, base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "Attachment %d of %s", i, text)))
	}
	return b.String() + "--part--\r\n"
}

// Create makes mailboxes.
func (c *IMAP) Create(names ...string) {
	c.t.Helper()
	for _, name := range names {
		require.NoError(c.t, c.Client.Create(name, nil).Wait())
	}
}

// Delete deletes a mailbox through James.
func (c *IMAP) Delete(name string) {
	c.t.Helper()
	require.NoError(c.t, c.Client.Delete(name).Wait())
}

// List returns the names of the user's mailboxes, sorted.
func (c *IMAP) List() []string {
	c.t.Helper()
	found, err := c.Client.List("", "*", nil).Collect()
	require.NoError(c.t, err)
	var names []string
	for _, mailbox := range found {
		names = append(names, mailbox.Mailbox)
	}
	return slices.Sorted(slices.Values(names))
}

// Append adds a message, and returns its UID.
func (c *IMAP) Append(mailbox, message string, flags ...imap.Flag) imap.UID {
	c.t.Helper()
	command := c.Client.Append(mailbox, int64(len(message)), &imap.AppendOptions{Flags: flags})
	_, err := command.Write([]byte(message))
	require.NoError(c.t, err)
	require.NoError(c.t, command.Close())
	appended, err := command.Wait()
	require.NoError(c.t, err)
	return appended.UID
}

// Copy copies messages to another mailbox, or to the same one.
func (c *IMAP) Copy(from, to string, uids ...imap.UID) {
	c.t.Helper()
	c.within(from, true, func(*imap.SelectData) {
		_, err := c.Client.Copy(imap.UIDSetNum(uids...), to).Wait()
		require.NoError(c.t, err)
	})
}

// Expunge deletes messages through James.
func (c *IMAP) Expunge(mailbox string, uids ...imap.UID) {
	c.t.Helper()
	c.within(mailbox, false, func(*imap.SelectData) {
		set := imap.UIDSetNum(uids...)
		require.NoError(c.t, c.Client.Store(set, &imap.StoreFlags{Op: imap.StoreFlagsAdd, Silent: true, Flags: []imap.Flag{imap.FlagDeleted}}, nil).Close())
		require.NoError(c.t, c.Client.UIDExpunge(set).Close())
	})
}

// Share gives a user rights, such as "lr", on a mailbox.
func (c *IMAP) Share(mailbox, user, rights string) {
	c.t.Helper()
	require.NoError(c.t, c.Client.SetACL(mailbox, imap.RightsIdentifier(user), imap.RightModificationReplace, imap.RightSet(rights)).Wait())
}

// Rights returns a mailbox's ACL, with each user's rights sorted.
func (c *IMAP) Rights(mailbox string) map[string]string {
	c.t.Helper()
	acl, err := c.Client.GetACL(mailbox).Wait()
	require.NoError(c.t, err)
	rights := map[string]string{}
	for user, set := range acl.Rights {
		slices.Sort(set)
		rights[string(user)] = set.String()
	}
	return rights
}

// A Snapshot is all that IMAP tells about a mailbox's messages.
type Snapshot struct {
	UIDValidity uint32
	UIDNext     imap.UID
	Messages    []Fetched
}

// Fetched is one message. Its flags are sorted, and leave out \Recent, which
// belongs to a session.
type Fetched struct {
	UID     imap.UID
	Flags   []imap.Flag
	Date    time.Time
	Size    int64
	Content string
}

// Fetch reads a whole mailbox, and changes nothing in it.
func (c *IMAP) Fetch(mailbox string) (snapshot Snapshot) {
	c.t.Helper()
	c.within(mailbox, true, func(selected *imap.SelectData) {
		snapshot.UIDValidity, snapshot.UIDNext = selected.UIDValidity, selected.UIDNext
		if selected.NumMessages == 0 {
			return // James answers BAD to 1:*
		}
		whole := &imap.FetchItemBodySection{Peek: true}
		messages, err := c.Client.Fetch(imap.SeqSet{{Start: 1}}, &imap.FetchOptions{
			UID: true, Flags: true, InternalDate: true, RFC822Size: true, BodySection: []*imap.FetchItemBodySection{whole},
		}).Collect()
		require.NoError(c.t, err)
		require.Len(c.t, messages, int(selected.NumMessages), "messages of %s that can be read", mailbox)
		for _, m := range messages {
			flags := slices.DeleteFunc(m.Flags, func(flag imap.Flag) bool { return flag == `\Recent` })
			snapshot.Messages = append(snapshot.Messages,
				Fetched{m.UID, slices.Sorted(slices.Values(flags)), m.InternalDate.UTC(), m.RFC822Size, string(m.FindBodySection(whole))})
		}
	})
	return snapshot
}

// within leaves no mailbox selected, since a selected session keeps its own
// list of UIDs.
func (c *IMAP) within(mailbox string, readOnly bool, do func(*imap.SelectData)) {
	c.t.Helper()
	selected, err := c.Client.Select(mailbox, &imap.SelectOptions{ReadOnly: readOnly}).Wait()
	require.NoError(c.t, err)
	do(selected)
	require.NoError(c.t, c.Client.Unselect().Wait())
}
