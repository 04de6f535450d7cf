-- Sets Snowflake up for the pipeline. Replace PUBLIC_KEY, and any of the names, and run it as an
-- administrator. docs/production.md shows how to create the key pair. Running it again does not
-- alter an existing user or warehouse.

USE ROLE SYSADMIN;

-- New organisations default to generation 2, which costs more per second, including idle ones.
CREATE WAREHOUSE IF NOT EXISTS stock_loading
    WAREHOUSE_SIZE = XSMALL GENERATION = '1'
    AUTO_SUSPEND = 60 AUTO_RESUME = TRUE INITIALLY_SUSPENDED = TRUE;
CREATE DATABASE IF NOT EXISTS analytics;
CREATE SCHEMA IF NOT EXISTS analytics.stock;

-- SECURITYADMIN creates users and roles, and has MANAGE GRANTS, which future grants require.
USE ROLE SECURITYADMIN;

-- The pipeline owns the tables and views that it creates, so it needs no grant on them.
CREATE ROLE IF NOT EXISTS stock_pipeline;
GRANT ROLE stock_pipeline TO ROLE SYSADMIN;
GRANT USAGE ON WAREHOUSE stock_loading TO ROLE stock_pipeline;
GRANT USAGE ON DATABASE analytics TO ROLE stock_pipeline;
GRANT USAGE, CREATE TABLE, CREATE VIEW ON SCHEMA analytics.stock TO ROLE stock_pipeline;

-- A session without a default role or warehouse has the role PUBLIC, and cannot load rows.
CREATE USER IF NOT EXISTS stock_pipeline
    TYPE = SERVICE
    RSA_PUBLIC_KEY = 'PUBLIC_KEY'
    DEFAULT_ROLE = stock_pipeline
    DEFAULT_WAREHOUSE = stock_loading;
GRANT ROLE stock_pipeline TO USER stock_pipeline;

-- Grant stock_reader to each consumer's role, which uses its own warehouse.
CREATE ROLE IF NOT EXISTS stock_reader;
GRANT USAGE ON DATABASE analytics TO ROLE stock_reader;
GRANT USAGE ON SCHEMA analytics.stock TO ROLE stock_reader;
GRANT SELECT ON ALL TABLES IN SCHEMA analytics.stock TO ROLE stock_reader;
GRANT SELECT ON ALL VIEWS IN SCHEMA analytics.stock TO ROLE stock_reader;
GRANT SELECT ON FUTURE TABLES IN SCHEMA analytics.stock TO ROLE stock_reader;
GRANT SELECT ON FUTURE VIEWS IN SCHEMA analytics.stock TO ROLE stock_reader;

-- Only if reference.url is snowflake://redbook/intermediate:
-- GRANT USAGE ON DATABASE redbook TO ROLE stock_pipeline;
-- GRANT USAGE ON SCHEMA redbook.intermediate TO ROLE stock_pipeline;
-- GRANT SELECT ON ALL TABLES IN SCHEMA redbook.intermediate TO ROLE stock_pipeline;
-- GRANT SELECT ON ALL VIEWS IN SCHEMA redbook.intermediate TO ROLE stock_pipeline;
