package cli

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/reprieve-project/reprieve/internal/server/webhook"
)

func webhookFlags(f *pflag.FlagSet, c *webhook.Config) {
	// A URL may hold a comma, so it is spaces that part several in one variable.
	f.Func("webhook", "a `URL` that hears of each deletion, restore and purge; repeatable", func(urls string) error {
		c.URLs = append(c.URLs, strings.Fields(urls)...)
		return nil
	})
	f.Func("change-webhook", "a `URL` that hears of each change that took something away; \"URL namespace=NAME tag=NAME\" asks for only those; repeatable", func(words string) error {
		c.Changes = append(c.Changes, strings.Fields(words)...)
		return nil
	})
	f.StringSliceVar(&c.Secrets, "webhook-secret", nil, "a `secret`, whsec_…, with which webhooks are signed; repeatable")
}
