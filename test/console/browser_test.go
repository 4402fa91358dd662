// Package console_test uses the console in Chromium.
package console_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

var screenshots = flag.String("screenshots", "", "a `folder` in which to save a picture of each page")

// The widths of the windows in which pages are tried.
const (
	desktop = 1180
	phone   = 375
)

// A browser is one tab. No page in it may throw, or break its content security policy.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testserver.Chromium(t)), chromedp.NoSandbox, chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("disable-component-update", true),
	)...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	b := browser{t, ctx}
	require.NoError(t, chromedp.Do(ctx, chromedp.EmulateViewport(desktop, 800))) // the browser lives as long as its first action's context
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for m, err := range messages {
			if err == nil {
				assert.NotRegexp(t, `Content Security Policy|Trusted|Uncaught|exception`, fmt.Sprint(m))
			}
		}
	}()
	t.Cleanup(func() {
		b.explainFailure()
		cancel()
		<-done
	})
	return b
}

// patience bounds one action, so that a case which hangs leaves the browser to the next.
func (b browser) patience() context.Context {
	ctx, cancel := context.WithTimeout(b.ctx, 5*time.Minute)
	b.t.Cleanup(cancel)
	return ctx
}

func (b browser) explainFailure() {
	if b.t.Failed() {
		text, _ := chromedp.Run(b.patience(), chromedp.Evaluate[string]("document.body.innerText")) // only to explain the failure
		b.t.Logf("the page:\n%.3000s", text)
	}
}

func (b browser) click(selector string) { b.do(chromedp.Click(chromedp.CSS(selector))) }

// write types into a field.
func (b browser) write(selector, text string) {
	b.do(chromedp.Focus(chromedp.CSS(selector)), chromedp.KeyEvent(text))
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.patience(), steps...))
}

// load takes steps that lead to another page, and returns its status.
func (b browser) load(steps ...chromedp.Action[chromedp.Void]) int {
	b.t.Helper()
	response, err := chromedp.RunResponse(b.patience(), steps...)
	require.NoError(b.t, err)
	return int(response.Status)
}

func (b browser) open(url string) int { return b.load(chromedp.Navigate(url)) }

func (b browser) follow(selector string) int {
	b.t.Helper()
	return b.load(chromedp.Click(chromedp.CSS(selector)))
}

// submit types into a field, and presses Enter.
func (b browser) submit(selector, text string) int {
	b.t.Helper()
	b.do(chromedp.Focus(chromedp.CSS(selector)))
	eval[bool](b, `document.activeElement.select(), true`)
	return b.load(chromedp.KeyEvent(text + kb.Enter))
}

func eval[T string | int | bool](b browser, script string) T {
	b.t.Helper()
	v, err := chromedp.Run(b.patience(), chromedp.Evaluate[T](script))
	require.NoError(b.t, err)
	return v
}

func (b browser) count(selector string) int {
	return eval[int](b, fmt.Sprintf("document.querySelectorAll(%q).length", selector))
}

// sees waits until an element shows a text.
func (b browser) sees(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("[...document.querySelectorAll(%q)].some(e => e.innerText.includes(%q))", selector, text))
}

func (b browser) until(condition string) {
	b.t.Helper()
	for deadline := time.Now().Add(45 * time.Second); !eval[bool](b, condition); time.Sleep(50 * time.Millisecond) {
		require.True(b.t, time.Now().Before(deadline), "waiting for %s", condition)
	}
}

// awaitAddress waits until the browser has gone to a page by itself. No script runs while it is between two.
func (b browser) awaitAddress(url string) {
	b.t.Helper()
	require.Eventually(b.t, func() bool {
		there, err := chromedp.Run(b.patience(), chromedp.Evaluate[bool](fmt.Sprintf(`location.href == %q && document.readyState == "complete"`, url)))
		return err == nil && there
	}, time.Minute, 50*time.Millisecond, "waiting for %s", url)
}

// tabTo presses Tab until an element has the focus.
func (b browser) tabTo(selector string) {
	b.t.Helper()
	for presses := 0; !eval[bool](b, fmt.Sprintf("document.activeElement.matches(%q)", selector)); presses++ {
		require.Less(b.t, presses, 40, "the keyboard does not reach %s", selector)
		b.do(chromedp.KeyEvent(kb.Tab))
	}
}

// picture checks that the page fits a phone and a desktop, and saves how it looks in each if that is asked for.
func (b browser) picture(name string) {
	b.t.Helper()
	for _, window := range []struct {
		suffix        string
		width, height int64
	}{{"-phone", phone, 1100}, {"", desktop, 920}} {
		b.do(chromedp.EmulateViewport(window.width, window.height))
		assert.LessOrEqual(b.t, eval[int](b, "document.documentElement.scrollWidth"), int(window.width), "%s scrolls sideways", name)
		if *screenshots == "" {
			continue
		}
		b.until(`!document.querySelector("[aria-busy]")`)
		png, err := chromedp.Run(b.patience(), chromedp.CaptureScreenshot())
		require.NoError(b.t, err)
		require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+window.suffix+".png"), png, 0o600))
	}
}
