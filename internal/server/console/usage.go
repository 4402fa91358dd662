package console

import (
	"net/http"
)

func (c *console) usage(w http.ResponseWriter, r *http.Request) error {
	u, err := c.Catalog.Usage(r.Context(), search(r.URL.Query()).Get("namespace"))
	if err != nil {
		return err
	}
	return render(c, w, r, http.StatusOK, "usage", u)
}
