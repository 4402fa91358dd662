package testserver

import (
	"fmt"
	"os"
	"strings"
)

// Megabytes returns a process's resident memory now (VmRSS) or at its peak (VmHWM), and 0 once it has exited.
func Megabytes(pid int, field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, line, _ := strings.Cut(string(status), field+":")
	var kibibytes float64
	_, _ = fmt.Sscan(line, &kibibytes)
	return kibibytes * 1024 / 1e6
}
