package policy

import "strings"

// Glob returns the test for a pattern of valid UTF-8, in which * is any text and ? one character.
func Glob(pattern string) func(string) bool {
	if !strings.ContainsAny(pattern, "*?") {
		return func(text string) bool { return text == pattern }
	}
	return compile(pattern).MatchString
}

// Covers reports whether the rule's namespace pattern matches a namespace, or one that it is nested in.
func (m Matcher) Covers(namespace []string) bool {
	m.entityType, m.name = "", anything
	return m.Match(Entity{Namespace: namespace})
}

var anything = compile("*")
