package header_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprieve-project/reprieve/internal/james/header"
)

func TestSubjectIsWhatAClientWouldShow(t *testing.T) {
	for raw, want := range map[string]string{
		"Subject: =?UTF-8?B?UmVjaG51bmcgZsO8cg==?=\r\n =?utf-8?Q?_M=C3=A4rz?=\r\n": "Rechnung für März",
		"subject:=?koi8-r?B?8NLJ18XU?=\n":                                          "Привет",
		"Subject: =?ISO-2022-JP?B?GyRCRnxLXBsoQg==?=\r\n":                          "日本",
		"Subject: caf\xe9\r\n":                                                     "café",
		"Subject: =?x-unknown?Q?abc?=\r\n":                                         "=?x-unknown?Q?abc?=",
		"Subject: =?utf-8?Q?a=00=1B[2J=0Ab?=\r\n":                                  "a [2J b",
		"From bob Mon Jan 1\r\nno colon\r\nSubject: long\r\n\tline\r\n":            "long line",
		"Subject: first\r\nSubject: second\r\n folded\r\n":                         "first",
		"X-Note: a\r\n Subject: folded into another\r\n\r\nSubject: in the body":   "",
		"Subject: " + strings.Repeat("ü", 1000):                                    strings.Repeat("ü", 249) + "…",
	} {
		assert.Equal(t, want, header.Parse([]byte(raw)).Subject, "%q", raw)
	}
	assert.Equal(t, "Zoë <zoe@example.org>", header.Parse([]byte("FROM: =?iso-8859-1?q?Zo=EB?= <zoe@example.org>\r\n")).From)
}
