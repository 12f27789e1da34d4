// Package doctor explains why a program finds no OpenCL platform, or not the expected one.
//
// Each operating system defines two functions in its own file:
//
//	// Examine diagnoses the machine, and Options.Command if it is set.
//	func Examine(options Options) (*diagnosis.Report, error)
//	// Diagnose returns the cause for a finished cltap run that failed in discovery, and nil for any other run.
//	func Diagnose(program string, env, tracePaths []string, exit trace.Exit) (*trace.Diagnosis, error)
package doctor

import (
	"os"
	"time"
)

// DefaultTimeout is the default of Options.Timeout.
const DefaultTimeout = 10 * time.Second

// Options selects the machine, the environment and the program to examine.
type Options struct {
	Root    string        // the directory that holds the system's files; the real root if empty
	Env     []string      // the user's environment
	Timeout time.Duration // after which a probe counts as hanging; DefaultTimeout if 0

	Command        []string // the program to run and its arguments; empty to examine the machine alone
	Stdout, Stderr *os.File // of Command
}
