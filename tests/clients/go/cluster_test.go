// Package clients drives the kicksled binary, which must be on the PATH, with client-go.
package clients

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

// Only turns a hang into a failure: no test that passes waits for it.
const patience = 2 * time.Minute

// A cluster that lasts as long as its test, and keeps its port and credentials over a restart.
type cluster struct {
	*kubernetes.Clientset
	t       *testing.T
	dataDir string
	process *exec.Cmd
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{t: t, dataDir: filepath.Join(t.TempDir(), "data")}
	c.start("--port", "0")
	t.Cleanup(c.stop)
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(c.dataDir, "kubeconfig"))
	check(t, err)
	c.Clientset, err = kubernetes.NewForConfig(config)
	check(t, err)
	return c
}

func (c *cluster) start(flags ...string) {
	c.process = exec.Command("kicksled", append([]string{"up", "--runtime", "simulated", "--data-dir", c.dataDir}, flags...)...)
	c.process.Stderr = os.Stderr
	banner, err := c.process.StdoutPipe()
	check(c.t, err)
	check(c.t, c.process.Start())
	for lines := bufio.NewScanner(banner); lines.Scan(); {
		if strings.Contains(lines.Text(), "Ctrl-C") {
			return
		}
	}
	c.t.Fatal("kicksled did not start")
}

func (c *cluster) stop() {
	check(c.t, c.process.Process.Signal(os.Interrupt))
	check(c.t, c.process.Wait())
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func expect(t *testing.T, events <-chan string, want string) {
	t.Helper()
	select {
	case got := <-events:
		equal(t, got, want)
	case <-time.After(patience):
		t.Fatalf("still waiting for %q", want)
	}
}
