package cli

import "github.com/spf13/cobra"

func mailCommand() *cobra.Command {
	return parent("mail", "Delete, list and clean up the mail of an Apache James server",
		mailListCommand(),
		deleteMailboxCommand(),
		deleteMessageCommand(),
		deleteUserCommand(),
		mailCheckCommand(),
		mailSweepCommand(),
		mailGCCommand(),
	)
}
