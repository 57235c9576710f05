# Sidekiq's jobs, and when run by itself, a client that starts the worker process and checks its work.
require "sidekiq"
require "sidekiq/api"

Redis.silence_deprecations = true # Debian pairs this Sidekiq with a newer client library.
REDIS = { url: "redis://127.0.0.1:#{Integer(ENV.fetch("KERMES_PORT"))}/0", timeout: 120 }.freeze
Sidekiq.configure_client { |config| config.redis = REDIS }
Sidekiq.configure_server do |config|
  config.redis = REDIS
  config.options[:poll_interval_average] = 0.1
end

class Record
  include Sidekiq::Job
  sidekiq_options retry: 1
  sidekiq_retry_in { 1 }

  def perform(name, failures = 0)
    runs = Sidekiq.redis { |redis| redis.hincrby("runs", name, 1) }
    raise "not yet" if runs <= failures
    Sidekiq.redis { |redis| redis.rpush("done", name) }
  end
end

def eventually(what)
  deadline = Time.now + 120 # Only a failure waits this long.
  until yield
    abort "never saw #{what}" if Time.now > deadline
    sleep 0.05
  end
end

if $PROGRAM_NAME == __FILE__
  bulk = (1..200).map(&:to_s)
  Record.perform_bulk(bulk.zip)
  Record.perform_in(1, "soon")
  Record.perform_in(3600, "distant")
  Record.perform_async("flaky", 1)
  Record.perform_async("hopeless", 9)

  worker = spawn(*ARGV, "--require", File.expand_path(__FILE__), "--concurrency", "4")
  begin
    eventually("the worker's heartbeat") { Sidekiq::ProcessSet.new.map { |process| process["pid"] } == [worker] }
    eventually("each job done once") { Sidekiq.redis { |redis| redis.lrange("done", 0, -1) }.sort == (bulk + %w[soon flaky]).sort }
    eventually("the hopeless job dead") { Sidekiq::DeadSet.new.map(&:args) == [["hopeless", 9]] }
    eventually("the distant job waiting") { Sidekiq::ScheduledSet.new.map(&:args) == [["distant"]] }
  ensure
    Process.kill("TERM", worker)
    Process.wait(worker)
  end
  abort "the worker ended with #{$?}" unless $?.success?
  eventually("the worker's totals") { Sidekiq::Stats.new.then { |stats| stats.processed >= 202 && stats.failed == 3 } }
end
