package child

import (
	"errors"
	"os/exec"
	"unsafe"

	"golang.org/x/sys/windows"
)

// group is a job object, which the system ends when this process lets go of it.
type group struct{ job windows.Handle }

func startInGroup(command *exec.Cmd) (*group, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	g := &group{job}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		g.release()
		return nil, err
	}
	var joinErr error
	err = command.Process.WithHandle(func(process uintptr) {
		joinErr = windows.AssignProcessToJobObject(job, windows.Handle(process))
	})
	// Access is denied to a process that has ended already.
	if err = errors.Join(err, joinErr); err != nil && !errors.Is(err, windows.ERROR_ACCESS_DENIED) {
		_ = command.Process.Kill()
		_ = command.Wait()
		g.release()
		return nil, err
	}
	return g, nil
}

func (g *group) pids() (id, watchdog int) { return 0, 0 }

func (g *group) terminate() { _ = windows.TerminateJobObject(g.job, 1) }

func (g *group) kill() { g.terminate() }

func (g *group) pause(bool) error { return errors.New("a process cannot be paused on Windows") }

func (g *group) release() { _ = windows.CloseHandle(g.job) }
