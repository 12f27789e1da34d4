package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"cltap/internal/command/doctor/diagnosis"
	"cltap/internal/command/doctor/winanalysis"
	"cltap/internal/command/doctor/winhost"
	"cltap/internal/command/launch"
	"cltap/internal/config"
	"cltap/internal/text"
	"cltap/trace"
)

// Examine diagnoses the machine, and options.Command if it is set.
func Examine(options Options) (*diagnosis.Report, error) {
	if options.Root != "" {
		return nil, errors.New("--root is not available on Windows")
	}
	if len(options.Command) == 0 {
		return analyzeProcesses(options, nil)
	}
	directory, err := os.MkdirTemp("", "cltap-traces-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(directory)
	exit, err := runCommand(options, directory)
	if err != nil {
		return nil, err
	}
	tracePaths, _ := trace.Find(directory) // A program that no loader serves leaves none.
	return analyzeProcesses(options, winanalysis.ReadProcesses(findExecutable(options.Command[0]), tracePaths, exit))
}

func findExecutable(program string) string {
	path, _ := exec.LookPath(program) // ErrDot comes with the path.
	path, _ = filepath.Abs(cmp.Or(path, program))
	return path
}

// runCommand runs options.Command, with its traces in traceDirectory if it can be traced.
func runCommand(options Options, traceDirectory string) (trace.Exit, error) {
	command := exec.Command(findExecutable(options.Command[0]), options.Command[1:]...)
	command.Env, command.Stdin, command.Stdout, command.Stderr = options.Env, os.Stdin, options.Stdout, options.Stderr
	if run, err := launch.Prepare(options.Command, launch.Environ(options.Env).With(config.EnvDir, traceDirectory)); err != nil {
		fmt.Fprintln(os.Stderr, "cltap: the program's calls will not be seen:", text.Line(err.Error()))
	} else {
		defer run.Close()
		command.Env = run.Env
	}
	if err := command.Run(); command.ProcessState == nil {
		return trace.Exit{}, err
	}
	return trace.MakeWindowsExit(uint32(command.ProcessState.ExitCode())), nil
}

// analyzeProcesses diagnoses each of processes, or the system if there is none.
func analyzeProcesses(options Options, processes []winanalysis.Process) (*diagnosis.Report, error) {
	directory, err := os.MkdirTemp("", "cltap-probes-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(directory)
	// A registered cltap.dll takes part as it would in any program, but its traces are discarded.
	env := launch.Environ(options.Env).With(config.EnvDir, directory).With("OTEL_SDK_DISABLED", "true")
	host := winhost.NewHost(env, cmp.Or(options.Timeout, DefaultTimeout))
	report := winanalysis.BuildReport(winhost.ReadSnapshot(options.Env), host, processes)
	return report, host.GetError()
}

// Diagnose returns the cause for a finished cltap run that got -1001, or that imports OpenCL.dll and could not
// start. It returns nil for any other run.
func Diagnose(program string, env, tracePaths []string, exit trace.Exit) (*trace.Diagnosis, error) {
	executable := findExecutable(program)
	processes := winanalysis.ReadProcesses(executable, tracePaths, exit)
	host := winhost.NewHost(env, DefaultTimeout)
	processes = slices.DeleteFunc(processes, func(process winanalysis.Process) bool { return !process.HasFailedDiscovery(host) })
	if len(processes) == 0 {
		return nil, nil
	}
	report, err := analyzeProcesses(Options{Env: env}, processes)
	if err != nil {
		return nil, err
	}
	return report.Summarize()
}

// ListLoaders returns each x86-64 ICD loader named OpenCL.dll in the DLL search order of env.
func ListLoaders(env []string) []string {
	return winanalysis.ListLoaders(winhost.ReadSnapshot(env), winhost.NewHost(env, DefaultTimeout))
}

// Platforms asks the loader at loaderPath what it lists, in a child whose environment is options.Env.
func Platforms(options Options, loaderPath string) (diagnosis.ProbeResult, error) {
	host := winhost.NewHost(options.Env, cmp.Or(options.Timeout, DefaultTimeout))
	result := host.Probe(winanalysis.Request{Loader: loaderPath})
	return result.ProbeResult, host.GetError()
}
