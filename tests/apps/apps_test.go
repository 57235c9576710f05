//go:build interop

package apps

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

var onRedis = flag.Bool("redis", false, "run the applications on Redis, to tell a faulty test from a faulty server")

// runTimeMax bounds one program. Only a failure waits it out, so it allows for compiling on a loaded machine.
const runTimeMax = 8 * time.Minute

// TestApplications gives each application the path of the server's binary, which is built once.
func TestApplications(t *testing.T) {
	var program string
	if *onRedis {
		program = redisProgram(t, "server")
	} else {
		program = harness.BuildKermes(t)
	}
	for name, test := range map[string]func(t *testing.T, program string){
		"go":              testGo,
		"patterns":        testPatterns,
		"go-cluster":      testGoCluster,
		"ioredis-cluster": testNodeCluster,
		"bullmq":          nodeTest("bullmq.js"),
		"ioredis":         nodeTest("ioredis.js"),
		"node-redis":      nodeTest("node-redis.js"),
		"spring":          javaTest("SpringApp"),
		"redisson":        javaTest("RedissonApp"),
		"celery":          pythonTest("celery_app.py"),
		"rq":              pythonTest("rq_app.py"),
		"sidekiq":         testSidekiq,
		"exporter":        testExporter,
		"metrics":         testMetrics,
		"topology":        testTopologyMetrics,
		"page":            testPage,
		"alert-rules":     testAlertRules,
		"debian-unit":     testDebianUnit,
		"redis-cli":       testCLI,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, program)
		})
	}
}

func testGo(t *testing.T, program string) {
	runOn(t, harness.StartProgram(t, program), command(t, "go", "-C", "golang", "test", "-count=1", "-vet=off", "-skip", "^TestPattern", "."))
}

func testPatterns(t *testing.T, program string) {
	if *onRedis {
		t.Skip("some recipes use Kermes's own commands")
	}
	const redlockNodes = 5
	var ports []string
	for range redlockNodes {
		ports = append(ports, strconv.Itoa(harness.StartProgram(t, program).Port))
	}
	recipes := command(t, "go", "-C", "golang", "test", "-count=1", "-vet=off", "-run", "^TestPattern", ".")
	recipes.Env = append(recipes.Env, "KERMES_NODE_PORTS="+strings.Join(ports, " "))
	runOn(t, harness.StartProgram(t, program), recipes)
}

func nodeTest(script string) func(*testing.T, string) {
	return func(t *testing.T, program string) {
		node := command(t, "node", filepath.Join("node", script))
		node.Env = append(node.Env, "NODE_PATH="+installed(t, "node", "node_modules"))
		runOn(t, harness.StartProgram(t, program), node)
	}
}

func javaTest(class string) func(*testing.T, string) {
	return func(t *testing.T, program string) {
		const quickStart = "-XX:TieredStopAtLevel=1"
		classes := t.TempDir()
		path := classes + ":" + installed(t, "java", "*")
		run(t, command(t, "javac", "-J"+quickStart, "-proc:none", "-cp", path, "-d", classes, "java/Checks.java", "java/"+class+".java"))
		runOn(t, harness.StartProgram(t, program), command(t, "java", quickStart, "-cp", path, class))
	}
}

func pythonTest(script string) func(*testing.T, string) {
	return func(t *testing.T, program string) {
		python := command(t, installed(t, "python", "bin/python"), script)
		// Nothing is inherited, because CELERY_BROKER_URL would take the application to another server.
		python.Dir, python.Env = "python", []string{"PYTHONDONTWRITEBYTECODE=1"}
		runOn(t, harness.StartProgram(t, program), python)
	}
}

// installed returns a path inside one of the sets that the script "install" makes.
func installed(t *testing.T, set, path string) string {
	t.Helper()
	home, err := os.UserHomeDir()
	require.NoError(t, err)
	folder := filepath.Join(home, ".cache", "kermes-apps", set)
	require.FileExists(t, filepath.Join(folder, "installed"), "run `tests/apps/install %s` first", set)
	return filepath.Join(folder, path)
}

func redisProgram(t *testing.T, name string) string {
	t.Helper()
	path, err := harness.Redis.Program(name)
	require.NoError(t, err)
	return path
}

// command prepares a program that ends with the test, and takes its workers with it.
func command(t *testing.T, program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), runTimeMax)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = os.Environ()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// run requires the program to succeed, and returns its output.
func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", cmd, output)
	return string(output)
}

// start runs the program in the background until the test ends.
func start(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // It was killed, so its status says nothing.
}

// runOn runs an application that checks its own results. None has a default port: each fails without this one.
func runOn(t *testing.T, s *harness.Server, cmd *exec.Cmd) {
	t.Helper()
	cmd.Env = append(cmd.Env, "KERMES_PORT="+strconv.Itoa(s.Port))
	t.Log(run(t, cmd))
	t.Log(s.Connect(t).Call("INFO", "errorstats").Text)
}
