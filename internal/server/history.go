package server

import (
	"context"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/server/webhook"
)

func (s *Server) openHistory(ctx context.Context) error {
	log := s.catalog.History()
	watchers, err := s.config.Webhooks.Watchers()
	if err != nil {
		return err
	}
	for _, w := range watchers {
		log.Subscribe(history.Subscriber{Name: w.Name, Namespaces: w.Namespaces, Tags: w.Tags, Hear: func(ctx context.Context, c history.Change) error {
			return webhook.PostChange(ctx, w, webhook.Change[history.Change]{ID: c.ID, EntityType: c.EntityType, EntityID: c.EntityID, At: c.At, Body: c})
		}})
	}
	s.workers = append(s.workers, func(ctx context.Context) { log.Run(ctx, time.Duration(s.config.HistoryRetention), s.config.Log) })
	return log.Begin(ctx)
}
